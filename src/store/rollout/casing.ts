// Rollouts spell in snake_case much of what the wire spells in camelCase.

export const toCamel = (name: string): string => name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());

export const toSnake = (name: string): string => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

/** Renames every key. Only for values in which no key is a user's or a model's. */
export function renameKeys(value: unknown, rename: (name: string) => string): unknown {
  if (Array.isArray(value)) return value.map((inner) => renameKeys(inner, rename));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [rename(key), renameKeys(inner, rename)]));
}

/** Renames an enum's variant, which is a bare name or an object with that one key. */
export const renameVariant = (value: unknown, rename: (name: string) => string): unknown =>
  typeof value === "string" ? rename(value) : renameKeys(value, rename);
