/** An environment variable, or "" if it is unset. One that was read from a file often ends in a line break. */
export const variable = (name: string): string => process.env[name]?.trim() ?? "";

/** The fixed headers, then those whose variables are set, all named in lower case. */
export function configuredHeaders(
  config: Record<"headers" | "envHeaders", Record<string, string>>,
): Record<string, string> {
  const headers: Record<string, string> = {};
  for (const [name, value] of Object.entries(config.headers)) headers[name.toLowerCase()] = value;
  for (const [name, source] of Object.entries(config.envHeaders)) {
    const value = variable(source);
    if (value) headers[name.toLowerCase()] = value;
  }
  return headers;
}
