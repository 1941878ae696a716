// A lock that holds between worker threads and between processes. It is SQLite's, so the kernel frees it after kill -9.
import { hash } from "node:crypto";
import { mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Sqlite from "better-sqlite3";
import { inOrder } from "../../../support/in-order.ts";

const RETRY_MS = 10;

function tryLock(db: Sqlite.Database): boolean {
  try {
    db.exec("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE");
    return true;
  } catch (error) {
    if (error instanceof Sqlite.SqliteError && error.code === "SQLITE_BUSY") return false;
    throw error;
  }
}

export function withLock<Result>(file: string, work: () => Promise<Result>): Promise<Result> {
  return inOrder(file, async () => {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    const db = new Sqlite(file, { timeout: 0 });
    try {
      while (!tryLock(db)) await sleep(RETRY_MS);
      return await work();
    } finally {
      db.close();
    }
  });
}

/** The lock that merges into one checkout take turns with. */
export const mergeLockOf = (home: string, checkout: string): string =>
  join(home, "locks", `${hash("sha256", checkout).slice(0, 32)}.merge`);
