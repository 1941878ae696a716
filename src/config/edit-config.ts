// Changes single values in the home's config.toml, and leaves every other byte as the user wrote it.
import { chmodSync, realpathSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import Database from "better-sqlite3";
import { stringify } from "smol-toml";
import { TrackedReads } from "../support/tracked-reads.ts";
import { parseToml, readConfigFile } from "./config-file.ts";
import { dotted, merge, tableWith, valueAt } from "./tables.ts";

const LOCK_PATIENCE_MS = 10_000;
const LOCK_RETRY_MS = 10;

export interface ConfigEdit {
  key: string[];
  value: string;
}

/** SQLite's lock is the kernel's, so a writer that is killed leaves nothing stale behind. */
async function whileLocked(path: string, work: () => void): Promise<void> {
  const deadline = Date.now() + LOCK_PATIENCE_MS;
  for (;;) {
    const lock = new Database(path, { timeout: 0 });
    try {
      lock.exec("BEGIN IMMEDIATE");
      return work();
    } catch (error) {
      const busy = error instanceof Database.SqliteError && error.code === "SQLITE_BUSY";
      if (!busy || Date.now() > deadline) throw error;
    } finally {
      lock.close();
    }
    await sleep(LOCK_RETRY_MS);
  }
}

/** Tries a new table at the end, then each place where the old value stands. The parser judges which one is right. */
function edited(text: string, { key, value }: ConfigEdit): string {
  const before = parseToml(text);
  const old = valueAt(before, key);
  if (old === value) return text;
  const table = stringify(tableWith(key, value)).trim();
  const addition = `${text.trim() ? "\n" : ""}${text.endsWith("\n") || !text ? "" : "\n"}${table}\n`;
  const candidates = [text + (text.includes("\r\n") ? addition.replaceAll("\n", "\r\n") : addition)];
  if (typeof old === "string" && old) {
    for (let at = text.indexOf(old); at >= 0; at = text.indexOf(old, at + 1)) {
      candidates.push(text.slice(0, at) + value + text.slice(at + old.length));
    }
  }
  const wanted = merge([before, tableWith(key, value)]);
  const fit = candidates.find((candidate) => {
    try {
      return isDeepStrictEqual(merge([parseToml(candidate)]), wanted);
    } catch {
      return false;
    }
  });
  if (fit === undefined)
    throw new Error(`its layout leaves no place to add ${dotted(key)} = "${value}"; add that by hand`);
  return fit;
}

export function editConfig(home: string, edits: readonly ConfigEdit[]): Promise<void> {
  return whileLocked(join(home, "config.lock"), () => {
    const link = join(home, "config.toml");
    // Appending nothing creates a missing file, also at the far end of a link.
    writeFileSync(link, "", { flag: "a", mode: 0o600 });
    const path = realpathSync(link);
    const before = readConfigFile(new TrackedReads(), link)?.text ?? "";
    const after = edits.reduce(edited, before);
    if (after === before) return;
    const { mode } = statSync(path);
    if (!(mode & 0o200)) throw new Error("it is read-only");
    const draft = `${path}.${process.pid}.tmp`;
    try {
      writeFileSync(draft, after, { mode: 0o600, flush: true });
      chmodSync(draft, mode);
      renameSync(draft, path);
    } finally {
      rmSync(draft, { force: true });
    }
  });
}
