/** A shorter value is a setting or a placeholder, and hiding it would garble the message. */
const MIN_SECRET_LENGTH = 8;

/** Hides secrets in a message from outside: servers and gateways quote the credentials that they refuse. */
export const redact = (text: string, secrets: readonly (string | null)[]): string =>
  secrets
    .map((secret) => secret?.replace(/^(Bearer|Basic) /i, "") ?? "")
    .filter((secret) => secret.length >= MIN_SECRET_LENGTH)
    .reduce((shown, secret) => shown.replaceAll(secret, "[redacted]"), text);
