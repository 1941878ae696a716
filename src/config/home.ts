import { mkdirSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";

/** The folder that holds config.toml and the store. A new one is private, because it holds every conversation. */
export function resolveHome(explicit?: string): string {
  const home = resolve(explicit || process.env.HEDDLE_HOME || join(homedir(), ".heddle"));
  mkdirSync(home, { recursive: true, mode: 0o700 });
  return home;
}
