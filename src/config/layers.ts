import { homedir } from "node:os";
import { dirname, resolve } from "node:path";
import type * as z from "zod";
import { UNCOMPILED } from "../protocol/parsing.ts";
import { type ConfigFile, placeOf } from "./config-file.ts";
import { Config } from "./schema.ts";
import { configError, dotted, merge, type Table, valueAt } from "./tables.ts";

/** One source of settings. Lists of layers run from the weakest to the strongest. */
export interface Layer {
  source: "user" | "project" | "sessionFlags";
  file: ConfigFile | null;
  /** What it contributes. For a project's file, that is only what its trust admits. */
  table: Table;
  profile?: string;
  /** The user trusted this very content of a project's file. */
  vouchedFor?: boolean;
}

export interface ConfigWarning {
  method: "warning" | "configWarning";
  params: Record<string, unknown>;
}

export const configWarning = (summary: string, details: string | null = null, path?: string): ConfigWarning => ({
  method: "configWarning",
  params: { summary, details, ...(path && { path }) },
});

/** The caller adds the thread's id, which does not exist yet. */
export const threadWarning = (message: string): ConfigWarning => ({ method: "warning", params: { message } });

export const flagsLayer = (table: Table): Layer => ({ source: "sessionFlags", file: null, table });

/** The strongest layer that sets a key. */
export const originOf = (layers: readonly Layer[], key: readonly PropertyKey[]): Layer | undefined =>
  layers.findLast(({ table }) => valueAt(table, key) !== undefined);

/** Names a key for an error, with the file and line that set it. */
export function describeKey(layers: readonly Layer[], key: readonly PropertyKey[]): string {
  const layer = originOf(layers, key);
  if (!layer && key.length > 1) return `${describeKey(layers, key.slice(0, -1))}.${dotted(key.slice(-1))}`;
  return layer?.file ? `${placeOf(layer.file, key)}: ${dotted(key)}` : dotted(key);
}

/** Checks what the layers together hold at `key`. */
export function checked<Shape>(schema: z.ZodType<Shape>, layers: readonly Layer[], key: readonly string[] = []): Shape {
  const value = valueAt(merge(layers.map(({ table }) => table)), key) ?? {};
  const result = schema.safeParse(value, UNCOMPILED);
  if (result.success) return result.data;
  const faults = result.error.issues.slice(0, 3);
  throw configError(
    faults.map(({ path, message }) => `${describeKey(layers, [...key, ...path])}: ${message}`).join("; "),
  );
}

export const configOf = (layers: readonly Layer[]): Config => checked(Config, layers);

/** A path from config: `~` is the user's folder, and a relative one starts at the file that holds it, else at `cwd`. */
export function pathIn(layer: Layer | undefined, path: string, cwd: string): string {
  const expanded = path.replace(/^~(?=\/|$)/, () => homedir());
  return resolve(layer?.file ? dirname(layer.file.path) : cwd, expanded);
}
