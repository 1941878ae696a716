// Opening the database file: its checks, settings and migrations.
import { chmodSync, statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import Sqlite from "better-sqlite3";
import { HeddleError, messageOf } from "../../protocol/errors.ts";
import { MIGRATIONS } from "./migrations.ts";

/** How long a write waits for another process on the same home. */
export const BUSY_TIMEOUT_MS = 60_000;
const CACHE_KB = 4096;
const WAL_LIMIT_BYTES = 16 * 1024 * 1024;

export const hasCode = (error: unknown, prefix: string): boolean =>
  error instanceof Sqlite.SqliteError && error.code.startsWith(prefix);

export function storeFailure(path: string, cause: unknown): HeddleError {
  if (cause instanceof HeddleError) return cause;
  const damaged = hasCode(cause, "SQLITE_CORRUPT") || hasCode(cause, "SQLITE_NOTADB");
  const message = damaged
    ? `${path} is corrupt (${messageOf(cause)}). Restore it from a backup, or move it aside to start afresh.`
    : `Cannot use ${path}: ${messageOf(cause)}. Check that its disk has space and can be written.`;
  return new HeddleError("store_failed", message, { cause });
}

function versionOf(db: Sqlite.Database, known: number): number {
  const version = db.pragma("user_version", { simple: true }) as number;
  if (version <= known) return version;
  throw new HeddleError(
    "store_failed",
    `${db.name} has format version ${version}, from a newer Heddle; this one reads up to ${known}. Upgrade Heddle.`,
  );
}

/** SQLite does not wait for a lock while it switches to WAL, so processes that start together must try again. */
async function enterWal(db: Sqlite.Database): Promise<void> {
  for (const deadline = Date.now() + BUSY_TIMEOUT_MS; ; await sleep(5 + Math.random() * 20)) {
    try {
      db.pragma("journal_mode = WAL");
      return;
    } catch (error) {
      if (!hasCode(error, "SQLITE_BUSY") || Date.now() > deadline) throw error;
    }
  }
}

/** SQLite gives the files that it adds the database's own mode. Opening one to change it would drop this process's locks. */
export function makePrivate(path: string): void {
  for (const file of [path, `${path}-wal`, `${path}-shm`]) {
    const found = statSync(file, { throwIfNoEntry: false });
    if (found && found.mode & 0o077 && found.uid === process.getuid?.()) chmodSync(file, 0o600);
  }
}

export async function connect(path: string, readonly: boolean, migrations = MIGRATIONS): Promise<Sqlite.Database> {
  let db: Sqlite.Database | undefined;
  try {
    db = new Sqlite(path, { readonly, timeout: BUSY_TIMEOUT_MS });
    if (!readonly) makePrivate(path);
    const version = versionOf(db, migrations.length);
    db.exec(`PRAGMA cache_size = -${CACHE_KB}; PRAGMA temp_store = MEMORY`);
    if (readonly) return db;
    await enterWal(db);
    db.exec(`PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;
      PRAGMA journal_size_limit = ${WAL_LIMIT_BYTES}`);
    if (version < migrations.length) migrate(db, migrations);
    return db;
  } catch (error) {
    db?.close();
    throw storeFailure(path, error);
  }
}

function migrate(db: Sqlite.Database, migrations: readonly string[]): void {
  db.transaction(() => {
    // Read again under the write lock: another process may have migrated meanwhile.
    for (const step of migrations.slice(versionOf(db, migrations.length))) db.exec(step);
    db.pragma(`user_version = ${migrations.length}`);
  }).immediate();
}
