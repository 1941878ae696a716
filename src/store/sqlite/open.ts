import { join } from "node:path";
import { sqlStore } from "../sql/sql-store.ts";
import type { Store } from "../store.ts";
import { connect } from "./connection.ts";
import { holdProcessLock, isAlive } from "./process-lock.ts";
import { SqliteDatabase } from "./sqlite-database.ts";

export const databasePath = (home: string): string => join(home, "heddle.db");

/** Opens a home's store in this thread, for a process that holds the lock named `owner`. */
export async function openSqliteStore(home: string, owner: string, readonly = false): Promise<Store> {
  const database = new SqliteDatabase(await connect(databasePath(home), readonly));
  return sqlStore(database, { self: owner, isAlive: (other) => isAlive(home, other) });
}

/** A store in this thread with a lock of its own, for a command that runs no sessions. */
export async function openLocalStore(home: string): Promise<Store> {
  const lock = holdProcessLock(home);
  const store = await openSqliteStore(home, lock.owner).catch((error: unknown) => {
    lock.release();
    throw error;
  });
  return { ...store, close: () => store.close().finally(lock.release) };
}
