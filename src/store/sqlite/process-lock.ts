// Shows which processes on a home are alive. Each holds a lock on a file of its own, and the kernel frees it even
// after kill -9. Only SQLite may open these files: closing any other descriptor for one would drop its lock.
import { randomUUID } from "node:crypto";
import { mkdirSync, readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { hasCode, makePrivate, storeFailure } from "./connection.ts";

const SUFFIX = ".lock";

const folderOf = (home: string): string => join(home, "locks");
const pathOf = (home: string, owner: string): string => join(folderOf(home), owner + SUFFIX);

export interface ProcessLock {
  owner: string;
  release(): void;
}

export function holdProcessLock(home: string, owner: string = randomUUID()): ProcessLock {
  const path = pathOf(home, owner);
  try {
    mkdirSync(folderOf(home), { recursive: true, mode: 0o700 });
    // The file is renamed only once it is locked, or another process could take it for a dead process's and remove it.
    const db = new Sqlite(`${path}.new`);
    makePrivate(`${path}.new`);
    db.exec("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE");
    renameSync(`${path}.new`, path);
    return {
      owner,
      release() {
        rmSync(path, { force: true });
        db.close();
      },
    };
  } catch (error) {
    throw storeFailure(path, error);
  }
}

export function isAlive(home: string, owner: string): boolean {
  let db: Sqlite.Database | undefined;
  try {
    db = new Sqlite(pathOf(home, owner), { readonly: true, fileMustExist: true, timeout: 0 });
    db.pragma("schema_version");
    return false;
  } catch (error) {
    return hasCode(error, "SQLITE_BUSY");
  } finally {
    db?.close();
  }
}

export function removeDeadLocks(home: string): void {
  for (const name of readdirSync(folderOf(home))) {
    const owner = name.slice(0, -SUFFIX.length);
    if (name.endsWith(SUFFIX) && !isAlive(home, owner)) rmSync(pathOf(home, owner), { force: true });
  }
}
