// Config as plain nested tables, before it is checked.
import { HeddleError } from "../protocol/errors.ts";

export type Table = Record<string, unknown>;

export const MAX_DEPTH = 64;

/** Codex's clients match the opening words. */
export const configError = (message: string, cause?: unknown): HeddleError =>
  new HeddleError("invalid_config", `failed to load configuration: ${message}`, { cause });

export const isTable = (value: unknown): value is Table =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Date);

/** An entry of a table by a name that a user chose, and that may be "constructor". */
export const entryOf = <Value>(table: Record<string, Value> | undefined, name: string): Value | undefined =>
  table && Object.hasOwn(table, name) ? table[name] : undefined;

export function valueAt(table: Table, path: readonly PropertyKey[]): unknown {
  let value: unknown = table;
  for (const key of path) value = typeof value === "object" && value ? entryOf(value as Table, String(key)) : undefined;
  return value;
}

export const tableWith = (path: readonly string[], value: unknown): Table =>
  path.reduceRight((inner, key) => ({ [key]: inner }), value) as Table;

function mergeInto(target: Table, source: Table, depth: number): Table {
  if (depth > MAX_DEPTH) throw configError(`tables are nested more than ${MAX_DEPTH} deep`);
  for (const [key, value] of Object.entries(source)) {
    if (value === null || value === undefined || key === "__proto__") continue;
    const earlier = entryOf(target, key);
    target[key] = isTable(value) ? mergeInto(isTable(earlier) ? earlier : {}, value, depth + 1) : value;
  }
  return target;
}

/** Tables merge key by key; any other later value replaces the earlier one. TOML has no null, so null sets nothing. */
export const merge = (tables: readonly Table[]): Table =>
  tables.reduce((merged: Table, table) => mergeInto(merged, table, 0), {});

/** `table` less every value that `other` sets too. */
export const without = (table: Table, other: Table): Table =>
  Object.fromEntries(
    Object.entries(table).flatMap(([key, value]) => {
      const rival = entryOf(other, key);
      if (isTable(value) && isTable(rival)) return [[key, without(value, rival)]];
      return rival === undefined ? [[key, value]] : [];
    }),
  );

function splitKey(key: string): string[] {
  // Clients leave the folder unquoted here, even when it has dots.
  const folder = key.match(/^projects\.(\/.*)\.trust_level$/)?.[1];
  if (folder) return ["projects", folder, "trust_level"];
  return [...key.matchAll(/"([^"]*)"|'([^']*)'|([^.]+)/g)].map(
    ([, double, single, bare]) => double ?? single ?? bare ?? "",
  );
}

/** Turns entries whose keys may be dotted (`a.b."c.d"`) into nested tables. */
export const expand = (entries: readonly (readonly [string, unknown])[]): Table =>
  merge(
    entries.map(([key, value]) => {
      const path = splitKey(key);
      if (path.length === 0) throw configError(`the override key "${key}" is empty`);
      return tableWith(path, value);
    }),
  );

/** A path as it is written in TOML. */
export const dotted = (path: readonly PropertyKey[]): string =>
  path.map((key) => (/^[\w-]+$/.test(String(key)) ? String(key) : JSON.stringify(key))).join(".");
