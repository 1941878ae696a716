import { invalidRequest } from "./errors.ts";

/** Far above any real schema, and far below what serialising or cloning a value can bear. */
export const MAX_JSON_DEPTH = 200;

/**
 * Makes freshly parsed JSON safe to pass on: refuses deep nesting, and replaces lone surrogates in place, since
 * providers and strict clients refuse any message that holds one.
 */
export function tamed(value: unknown, depth = 0): unknown {
  if (typeof value === "string") return value.toWellFormed();
  if (typeof value !== "object" || value === null) return value;
  if (depth >= MAX_JSON_DEPTH) throw invalidRequest(`JSON may be nested at most ${MAX_JSON_DEPTH} deep`);
  const fields = value as Record<string | number, unknown>;
  for (const key of Array.isArray(value) ? value.keys() : Object.keys(value))
    fields[key] = tamed(fields[key], depth + 1);
  return value;
}
