// The one check of JSON that comes from outside: from clients, models, MCP servers, hooks, rollouts and library tools.
import { HeddleError } from "./errors.ts";

/** Far above any real schema, and far below what serialising or cloning a value can bear. */
export const MAX_JSON_DEPTH = 200;
/** One line between a client and the server. */
export const MAX_MESSAGE_BYTES = 64 * 2 ** 20;

export class JsonLimitError extends HeddleError {
  constructor(message: string) {
    super("invalid_request", message);
  }
}

export interface JsonLimits {
  maxDepth?: number;
  /** Counts the characters of strings and keys, and one for each value. */
  maxChars?: number;
}

/**
 * Makes freshly parsed JSON safe to store and pass on. It throws for a value that is nested too deep or too large, and
 * replaces lone surrogates in place, since providers and strict clients refuse any message that holds one.
 */
export function sanitizeJson<Value>(
  root: Value,
  { maxDepth = MAX_JSON_DEPTH, maxChars = MAX_MESSAGE_BYTES }: JsonLimits = {},
): Value {
  let chars = 0;

  function visit(value: unknown, depth: number): unknown {
    chars += typeof value === "string" ? value.length + 1 : 1;
    if (chars > maxChars) throw new JsonLimitError(`JSON may hold at most ${maxChars} characters`);
    if (typeof value === "string") return value.toWellFormed();
    if (typeof value !== "object" || value === null) return value;
    if (depth >= maxDepth) throw new JsonLimitError(`JSON may be nested at most ${maxDepth} deep`);
    if (Array.isArray(value)) {
      for (let index = 0; index < value.length; index++) value[index] = visit(value[index], depth + 1);
      return value;
    }
    const fields = value as Record<string, unknown>;
    for (const key of Object.keys(fields)) {
      chars += key.length;
      const wellFormed = key.toWellFormed();
      fields[wellFormed] = visit(fields[key], depth + 1);
      if (wellFormed !== key) delete fields[key];
    }
    return fields;
  }

  return visit(root, 0) as Value;
}
