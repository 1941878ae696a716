import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { invalidRequest } from "../protocol/errors.ts";
import { migrate } from "../store/postgres/connection.ts";
import { PostgresDatabase } from "../store/postgres/postgres-database.ts";
import { type MoveReport, moveThreads } from "../store/sql/moving.ts";
import { connect } from "../store/sqlite/connection.ts";
import { databasePath } from "../store/sqlite/open.ts";
import { isAlive } from "../store/sqlite/process-lock.ts";
import { SqliteDatabase } from "../store/sqlite/sqlite-database.ts";

/** Copies a home's threads and projects into a cluster's database, which may be in use. */
export async function moveHome(home: string, databaseUrl: string): Promise<MoveReport> {
  const path = databasePath(home);
  if (!existsSync(path)) throw invalidRequest(`There is no ${path}. Name the home whose threads are to move.`);
  await migrate(databaseUrl);
  const source = new SqliteDatabase(await connect(path, false));
  const target = new PostgresDatabase(databaseUrl, randomUUID(), 1);
  try {
    return await moveThreads(source, (owner) => isAlive(home, owner), target);
  } finally {
    await Promise.all([source.close(), target.close()]);
  }
}
