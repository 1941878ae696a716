// A pool of connections to PostgreSQL. Transactions run side by side, and outlast a restart of the server.
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { ignore } from "../../support/deferred.ts";
import { uuid } from "../../support/uuid.ts";
import type { Database, Fragment, Sql } from "../sql/database.ts";
import { scanPatternOf, UNINDEXED } from "../sql/search.ts";
import { PostgresError, settingsFor, toStored } from "./connection.ts";
import { checkFence } from "./fence.ts";
import { Transaction } from "./transaction.ts";

/** How long a transaction is tried again while the server is away. */
const RETRY_FOR_MS = 60_000;
const MAX_BACKOFF_MS = 1000;
const PRUNE_INTERVAL_MS = 60_000;

export class PostgresDatabase implements Database {
  readonly #pool: pg.Pool;
  readonly #self: string;
  readonly #writing = new Set<Promise<void>>();
  readonly #lastWriteOf = new Map<string, Promise<void>>();
  #prunedAtMs = performance.now();
  #retryForMs = RETRY_FOR_MS;

  constructor(url: string, self: string, connections = 8) {
    this.#self = self;
    // A connection that breaks fails its own statements, and is replaced at the next use.
    this.#pool = new pg.Pool({ ...settingsFor(url), max: connections, idleTimeoutMillis: 300_000 })
      .on("error", ignore)
      .on("connect", (client) => client.on("error", ignore));
  }

  async read<Result>(work: (sql: Sql) => Promise<Result>, threadId?: string): Promise<Result> {
    await (threadId === undefined ? Promise.all(this.#writing) : this.#lastWriteOf.get(threadId));
    return this.#transact(false, async (sql) => {
      const result = await work(sql);
      sql.send("COMMIT");
      return result;
    });
  }

  write<Result>(work: (sql: Sql) => Promise<Result>, threadId?: string): Promise<Result> {
    const earlier = threadId === undefined ? undefined : this.#lastWriteOf.get(threadId);
    const result = Promise.resolve(earlier).then(() => this.#commitOnce(work, threadId));
    const settled: Promise<void> = result.then(ignore, ignore).then(() => {
      this.#writing.delete(settled);
      if (threadId !== undefined && this.#lastWriteOf.get(threadId) === settled) this.#lastWriteOf.delete(threadId);
    });
    this.#writing.add(settled);
    if (threadId !== undefined) this.#lastWriteOf.set(threadId, settled);
    this.#pruneNowAndThen();
    return result;
  }

  mayHold(term: string): Fragment {
    return {
      text: `SELECT entry FROM messages WHERE words LIKE ? UNION ALL
        SELECT entry FROM messages JOIN entries ON entries.id = entry WHERE words LIKE '${UNINDEXED}' AND body ILIKE ?`,
      values: [`%${term.replace(/[\\%_]/g, "\\$&")}%`, scanPatternOf(term)],
    };
  }

  oneOf(column: string, values: readonly string[]): Fragment {
    // A plain comparison lets the planner keep an index's order.
    if (values.length === 1) return { text: `${column} = ?`, values: [...values] };
    return {
      text: `${column} = ANY (ARRAY(SELECT json_array_elements_text(?)))`,
      values: [JSON.stringify(values.map((value) => toStored(value.toWellFormed())))],
    };
  }

  /** PostgreSQL's own vacuum reclaims deleted rows, in its own time. */
  async scrub(): Promise<void> {}

  async close(): Promise<void> {
    this.#retryForMs = 0;
    await Promise.all(this.#writing);
    await this.#pool.end();
  }

  /** A connection can be lost after a commit and before its answer. The receipt tells the next attempt which it was. */
  #commitOnce<Result>(work: (sql: Sql) => Promise<Result>, threadId: string | undefined): Promise<Result> {
    const receipt = uuid();
    let inDoubt: { result: Result } | undefined;
    return this.#transact(true, async (sql) => {
      const sign = "INSERT INTO receipts (id) VALUES (?) ON CONFLICT DO NOTHING";
      if (!inDoubt) sql.send(sign, receipt);
      else if ((await sql.run(sign, receipt)) === 0) {
        sql.send("ROLLBACK");
        return inDoubt.result;
      }
      const fenced = threadId === undefined ? undefined : checkFence(sql, this.#self, threadId);
      // The work shares the fence's round trip. It has ended before the connection goes to anybody else.
      const working = work(sql);
      await Promise.allSettled([fenced, working]);
      await fenced;
      inDoubt = { result: await working };
      await sql.commit();
      return inDoubt.result;
    });
  }

  async #transact<Result>(writes: boolean, attempt: (sql: Transaction) => Promise<Result>): Promise<Result> {
    const beganAtMs = performance.now();
    for (let backoffMs = 10; ; backoffMs = Math.min(backoffMs * 2, MAX_BACKOFF_MS)) {
      try {
        return await this.#attempt(writes, attempt);
      } catch (error) {
        if (!(error instanceof PostgresError && error.isTransient)) throw error;
        if (performance.now() - beganAtMs > this.#retryForMs) throw error;
      }
      await sleep(backoffMs * (0.5 + Math.random()));
    }
  }

  async #attempt<Result>(writes: boolean, attempt: (sql: Transaction) => Promise<Result>): Promise<Result> {
    const client = await this.#pool.connect().catch((error: unknown) => {
      throw new PostgresError(error);
    });
    const sql = new Transaction(client, writes);
    try {
      const result = await attempt(sql);
      client.release();
      return result;
    } catch (error) {
      client.release(!(await sql.rollBack()));
      throw error;
    }
  }

  /** A receipt outlives, by far, every attempt that could ask for it. */
  #pruneNowAndThen(): void {
    if (performance.now() - this.#prunedAtMs < PRUNE_INTERVAL_MS) return;
    this.#prunedAtMs = performance.now();
    this.#attempt(true, (sql) => {
      sql.send("DELETE FROM receipts WHERE at < now() - interval '10 minutes'");
      return sql.commit();
    }).catch(ignore);
  }
}
