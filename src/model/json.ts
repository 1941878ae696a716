import { sanitizeJson } from "../protocol/json-limits.ts";

/** Undefined if the text is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** A call's arguments. Undefined if they are not JSON, or are nested too deep to be sent on. */
export function parseCallArguments(text: string): unknown {
  try {
    return sanitizeJson(JSON.parse(text));
  } catch {
    return undefined;
  }
}

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

const ESCAPE = /\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\\\/g;

/** Replaces half characters in JSON text. Providers refuse them, and old or imported histories may hold some. */
export const wellFormedJson = (json: string): string =>
  json.includes("\\ud") ? json.replace(ESCAPE, (whole, half) => (half ? "\\ufffd" : whole)) : json;

export const requestJson = (value: unknown): string => wellFormedJson(JSON.stringify(value));
