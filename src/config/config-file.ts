import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import { LRUCache } from "lru-cache";
import { parse, TomlError } from "smol-toml";
import { messageOf } from "../protocol/errors.ts";
import type { TrackedReads } from "../support/tracked-reads.ts";
import { configError, expand, isTable, MAX_DEPTH, type Table, valueAt } from "./tables.ts";

const MAX_FILE_BYTES = 8 << 20;

export interface ConfigFile {
  path: string;
  text: string;
  table: Table;
}

const parsed = new LRUCache<string, Table>({
  max: 64,
  maxSize: MAX_FILE_BYTES,
  sizeCalculation: (_, text) => text.length + 1,
});

export const hashOf = (text: string): string => `sha256:${createHash("sha256").update(text).digest("hex")}`;

export function parseToml(text: string): Table {
  const table =
    parsed.get(text) ?? parse(text.replaceAll("\r\n", "\n"), { maxDepth: MAX_DEPTH, integersAsBigInt: false });
  parsed.set(text, table);
  return table;
}

/** Reads a TOML file, or a JSON one by its name. Null if it does not exist. */
export function readConfigFile(reads: TrackedReads, path: string): ConfigFile | null {
  try {
    const bytes = reads.bytes(path, MAX_FILE_BYTES + 1);
    if (!bytes) return null;
    if (bytes.length > MAX_FILE_BYTES) throw new Error(`it is larger than ${MAX_FILE_BYTES >> 20} MB`);
    if (!isUtf8(bytes)) throw new Error("it is not UTF-8 text; save it as UTF-8");
    const text = bytes.toString();
    const table: unknown = path.endsWith(".json") ? JSON.parse(text.trim()) : parseToml(text);
    if (!isTable(table)) throw new Error("it must hold an object");
    return { path, text, table };
  } catch (error) {
    // The parser's later lines quote the file, which may hold a key.
    const place = error instanceof TomlError ? `${path}:${error.line}:${error.column}` : path;
    throw configError(`${place}: ${messageOf(error).split("\n")[0]}`, error);
  }
}

/** `file:line` of a key. The parser keeps no positions, so this finds the first line after which the key exists. */
export function placeOf({ path, text }: ConfigFile, key: readonly PropertyKey[]): string {
  const name = String(key.findLast((part) => typeof part === "string"));
  const lines = text.split(/(?<=\n)/);
  const definesKey = (line: string, index: number): boolean => {
    if (!line.includes(name)) return false;
    try {
      return valueAt(parse(lines.slice(0, index + 1).join("")), key) !== undefined;
    } catch {
      // The line opens a value that goes on below it.
      return /^\s*["']?([\w-]+)["']?\s*=/.exec(line)?.[1] === name;
    }
  };
  const index = lines.findIndex(definesKey);
  return index < 0 ? path : `${path}:${index + 1}`;
}

function overrideValue(text: string): unknown {
  try {
    return parse(`value = ${text}`).value;
  } catch {
    return text.replace(/^["']|["']$/g, "");
  }
}

/** The table that `-c key=value` arguments spell. A value that is not TOML is a string. */
export const parseOverrides = (overrides: readonly string[]): Table =>
  expand(
    overrides.map((override) => {
      const [, key, value] = override.match(/^((?:"[^"]*"|[^="])+)=([\s\S]*)$/) ?? [];
      if (key === undefined || value === undefined) throw configError(`the override "${override}" is not key=value`);
      return [key.trim(), overrideValue(value.trim())];
    }),
  );
