// The statements of one transaction. They are pipelined: each goes out at once, whatever is still unanswered.
import { LRUCache } from "lru-cache";
import type pg from "pg";
import { ignore } from "../../support/deferred.ts";
import type { Sql, SqlValue } from "../sql/database.ts";
import { indexedTextOf } from "../sql/search.ts";
import { PostgresError, toStored } from "./connection.ts";

/** Only the combinations of a listing's filters could ever make this many. */
const MAX_STATEMENTS = 256;

let serial = 0;
const statements = new LRUCache<string, pg.QueryConfig>({
  max: MAX_STATEMENTS,
  memoMethod(portable) {
    let count = 0;
    const text = portable.replaceAll("?", () => `$${++count}`);
    // A named statement is planned once for each connection, but the best plan for a listing depends on its values.
    return { text, name: /\b(FROM|JOIN) threads\b.*\bORDER BY\b/s.test(text) ? undefined : `s${serial++}` };
  },
});

export class Transaction implements Sql {
  readonly forUpdate: string;
  readonly #client: pg.PoolClient;
  #failure: PostgresError | undefined;
  #last: Promise<unknown> | undefined;

  constructor(client: pg.PoolClient, writes: boolean) {
    this.#client = client;
    this.forUpdate = writes ? " FOR UPDATE" : "";
    this.send(writes ? "BEGIN ISOLATION LEVEL READ COMMITTED" : "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
  }

  async get<Row>(text: string, ...values: SqlValue[]): Promise<Row | undefined> {
    return (await this.#query(text, values)).rows[0];
  }

  async all<Row>(text: string, ...values: SqlValue[]): Promise<Row[]> {
    return (await this.#query(text, values)).rows;
  }

  async run(text: string, ...values: SqlValue[]): Promise<number> {
    return (await this.#query(text, values)).rowCount ?? 0;
  }

  send(text: string, ...values: SqlValue[]): void {
    this.#last = this.#query(text, values).catch(ignore);
  }

  lock(name: string): void {
    this.send("SELECT pg_advisory_xact_lock(hashtext(?))", `heddle ${name}`);
  }

  index({ item_type, body }: { item_type: string | null; body: string }): void {
    if (item_type !== "userMessage" && item_type !== "agentMessage") return;
    this.send("INSERT INTO messages VALUES (currval('entries_id_seq'), ?)", indexedTextOf(body));
  }

  /** After a failure PostgreSQL answers COMMIT by rolling back, with no error, so the first failure is kept. */
  async commit(): Promise<void> {
    this.send("COMMIT");
    await this.#last;
    if (this.#failure) throw this.#failure;
  }

  /** Returns whether the connection is fit for another transaction. */
  async rollBack(): Promise<boolean> {
    this.send("ROLLBACK");
    await this.#last;
    return this.#failure === undefined;
  }

  #query(text: string, values: SqlValue[]): Promise<pg.QueryResult> {
    const { stream } = this.#client.connection;
    // The statements of one turn of the event loop go out as one packet.
    if (!stream.writableCorked) {
      stream.cork();
      setImmediate(() => stream.uncork());
    }
    const stored = values.map((value) => (typeof value === "string" ? toStored(value) : value));
    return this.#client.query({ ...statements.memo(text), values: stored }).catch((error: unknown) => {
      this.#failure ??= new PostgresError(error);
      throw this.#failure;
    });
  }
}
