import type { Owners } from "../sql/database.ts";
import { sqlStore } from "../sql/sql-store.ts";
import type { Store } from "../store.ts";
import { PostgresDatabase } from "./postgres-database.ts";

/** A process is alive while it has a session whose `application_name` is this, followed by its own name. */
export const PRESENCE = "heddle node ";

export const PRESENT = `SELECT substr(application_name, ${PRESENCE.length + 1}) AS owner FROM pg_stat_activity
  WHERE datname = current_database() AND starts_with(application_name, '${PRESENCE}')`;

const isAlive: Owners["isAlive"] = async (owner, sql) =>
  (await sql.get(`SELECT 1 FROM (${PRESENT}) AS present WHERE owner = ?`, owner)) !== undefined;

/** Opens the store in a database that has been migrated. */
export const openPostgresStore = (url: string, owner: string, connections?: number): Store =>
  sqlStore(new PostgresDatabase(url, owner, connections), { self: owner, isAlive });
