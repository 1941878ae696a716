// Reaching the database: the settings of a connection, what its failures mean, and migrations.
import pg from "pg";
import { HeddleError, messageOf } from "../../protocol/errors.ts";
import { MIGRATIONS } from "./migrations.ts";

/** How long a process that has stopped, as a paused one has, keeps its locks and counts as alive. */
export const SILENCE_MS = 10_000;

// PostgreSQL's text cannot hold U+0000, so that and the escape itself are each stored as a pair.
const [NUL, ESCAPE, ESCAPED_NUL] = ["\u0000", "\u0002", "\u0003"];

export const toStored = (text: string): string =>
  text.replaceAll(ESCAPE, ESCAPE + ESCAPE).replaceAll(NUL, ESCAPE + ESCAPED_NUL);

const PAIR = new RegExp(`${ESCAPE}(.)`, "g");
const fromStored = (text: string): string => text.replace(PAIR, (_, second) => (second === ESCAPE ? ESCAPE : NUL));

const types = new pg.TypeOverrides();
types.setTypeParser(pg.types.builtins.INT8, Number);
types.setTypeParser(pg.types.builtins.TEXT, fromStored);

export const settingsFor = (url: string): pg.ClientConfig => ({
  connectionString: url,
  types,
  pipeline: true,
  keepAlive: true,
  keepAliveInitialDelayMillis: SILENCE_MS,
  connectionTimeoutMillis: SILENCE_MS,
  idle_in_transaction_session_timeout: SILENCE_MS,
});

/** A lost connection, a server that is starting, stopping, full or now a standby, and a lost race for a lock. */
const PASSING = /^(08|57P0[123]|25P03|25006|53300|40001|40P01)/;

/** A failure of PostgreSQL or of the connection to it. It never names the URL, which may hold a password. */
export class PostgresError extends HeddleError {
  readonly isTransient: boolean;

  constructor(cause: unknown) {
    // A host name with several addresses fails with an error for each, and no message of its own.
    const why = messageOf(cause instanceof AggregateError ? cause.errors[0] : cause);
    super("store_failed", `Cannot use PostgreSQL: ${why}. Check the server, and HEDDLE_DATABASE_URL.`, { cause });
    this.isTransient = !(cause instanceof pg.DatabaseError) || PASSING.test(cause.code ?? "");
  }
}

export async function migrate(url: string, migrations = MIGRATIONS): Promise<void> {
  const client = new pg.Client(settingsFor(url));
  try {
    await client.on("error", () => {}).connect();
    // Nodes that start together take turns.
    await client.query(`BEGIN; SELECT pg_advisory_xact_lock(hashtext('heddle migrations'));
      CREATE TABLE IF NOT EXISTS heddle_format (version integer PRIMARY KEY)`);
    const { rows } = await client.query(
      "SELECT coalesce(max(version), 0) AS version, getdatabaseencoding() AS encoding FROM heddle_format",
    );
    const [{ version, encoding }] = rows;
    if (encoding !== "UTF8")
      throw new HeddleError("store_failed", `The database's encoding is ${encoding}. Create one with ENCODING 'UTF8'.`);
    if (version > migrations.length) {
      throw new HeddleError(
        "store_failed",
        `The database has format version ${version}, from a newer Heddle; this one reads up to ${migrations.length}. Upgrade Heddle.`,
      );
    }
    for (const step of migrations.slice(version)) await client.query(step);
    await client.query("INSERT INTO heddle_format VALUES ($1) ON CONFLICT DO NOTHING", [migrations.length]);
    await client.query("COMMIT");
  } catch (error) {
    throw error instanceof HeddleError ? error : new PostgresError(error);
  } finally {
    await client.end();
  }
}
