// Keeps the secrets of a workspace's dotenv files out of what the model is sent. It guards against a stray `cat` or
// `grep`, not against a command that encodes them.
import type { Secret } from "../environment/environment.ts";
import type { ToolOutput } from "../protocol/model-items.ts";

/** Output is cut and wrapped, so this much of a secret's start at the end of a line counts too, or of its end at the start. */
const MIN_PART_LENGTH = 10;

/** A URL's password comes with the `:` and `@` around it, since by itself it may be a common word. */
const maskOf = ({ name, value }: Secret): string => (/^:.*@$/.test(value) ? `:[masked ${name}]@` : `[masked ${name}]`);

function maskParts(line: string, secret: Secret): string {
  const { value } = secret;
  const start = line.lastIndexOf(value.slice(0, MIN_PART_LENGTH));
  if (start >= 0 && value.startsWith(line.slice(start))) return line.slice(0, start) + maskOf(secret);
  const end = line.indexOf(value.slice(-MIN_PART_LENGTH)) + MIN_PART_LENGTH;
  return end >= MIN_PART_LENGTH && value.endsWith(line.slice(0, end)) ? maskOf(secret) + line.slice(end) : line;
}

function maskText(text: string, secrets: readonly Secret[]): string {
  let masked = text;
  // One secret may hold another.
  for (const secret of secrets.toSorted((a, b) => b.value.length - a.value.length)) {
    const { value } = secret;
    masked = masked.replaceAll(value, () => maskOf(secret));
    const ends = value.length > MIN_PART_LENGTH ? [value.slice(0, MIN_PART_LENGTH), value.slice(-MIN_PART_LENGTH)] : [];
    if (ends.some((part) => masked.includes(part))) masked = masked.replace(/.+/g, (line) => maskParts(line, secret));
  }
  return masked;
}

export function maskSecrets(output: ToolOutput, secrets: readonly Secret[]): ToolOutput {
  if (typeof output === "string") return maskText(output, secrets);
  return output.map((part) => ("text" in part ? { ...part, text: maskText(part.text, secrets) } : part));
}

/** The first secret whose mask the text holds. */
export const findMask = (text: string, secrets: readonly Secret[]): Secret | undefined =>
  secrets.find(({ name }) => text.includes(`[masked ${name}]`));
