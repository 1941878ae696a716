// One SQLite connection with group commit: the writes asked for in one turn of the event loop share one fsync.
import type Sqlite from "better-sqlite3";
import type { Database, Fragment, Sql } from "../sql/database.ts";
import { BUSY_TIMEOUT_MS, storeFailure } from "./connection.ts";
import { indexSome, mayHold } from "./message-index.ts";

const MAX_STATEMENTS = 256;
const INDEX_DELAY_MS = 1000;

interface Job {
  work(sql: Sql): Promise<unknown>;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

export class SqliteDatabase implements Database {
  readonly mayHold = mayHold;
  readonly #db: Sqlite.Database;
  readonly #statements = new Map<string, Sqlite.Statement>();
  readonly #writes: Job[] = [];
  readonly #reads: Job[] = [];
  /** Jobs that need to be outside any transaction. */
  readonly #maintenance: Job[] = [];
  #draining: Promise<void> | undefined;
  #indexTimer: NodeJS.Timeout | undefined;
  #writesSinceIndexing = 0;

  readonly #sql: Sql = {
    get: async <Row>(text: string, ...values: unknown[]) => this.#prepare(text).get(values) as Row | undefined,
    all: async <Row>(text: string, ...values: unknown[]) => this.#prepare(text).all(values) as Row[],
    run: async (text, ...values) => this.#prepare(text).run(values).changes,
    send: (text, ...values) => void this.#prepare(text).run(values),
    // A write has the whole file to itself.
    lock() {},
    forUpdate: "",
  };

  constructor(db: Sqlite.Database) {
    this.#db = db;
    if (!db.readonly) this.#indexLater(INDEX_DELAY_MS);
  }

  read<Result>(work: (sql: Sql) => Promise<Result>): Promise<Result> {
    return this.#enqueue(this.#reads, work);
  }

  write<Result>(work: (sql: Sql) => Promise<Result>): Promise<Result> {
    this.#writesSinceIndexing++;
    this.#indexLater(INDEX_DELAY_MS);
    return this.#enqueue(this.#writes, work);
  }

  oneOf(column: string, values: readonly string[]): Fragment {
    // A plain comparison lets the planner keep an index's order.
    if (values.length === 1) return { text: `${column} = ?`, values: [...values] };
    return { text: `${column} IN (SELECT value FROM json_each(?))`, values: [JSON.stringify(values)] };
  }

  /** Empties the write-ahead log, which still holds the deleted pages, unless that means waiting for a reader. */
  scrub(): Promise<void> {
    return this.#enqueue(this.#maintenance, async () => {
      this.#db.pragma("busy_timeout = 0");
      // The delete is committed; a checkpoint that fails now only leaves the rest to a later one.
      await Promise.allSettled([this.#sql.get("PRAGMA wal_checkpoint(TRUNCATE)")]);
      this.#db.pragma(`busy_timeout = ${BUSY_TIMEOUT_MS}`);
    });
  }

  async close(): Promise<void> {
    while (this.#draining) await this.#draining;
    clearTimeout(this.#indexTimer);
    this.#db.close();
  }

  #prepare(text: string): Sqlite.Statement {
    const known = this.#statements.get(text);
    if (known) return known;
    // Only the combinations of a listing's filters could ever make this many.
    if (this.#statements.size >= MAX_STATEMENTS) this.#statements.clear();
    // SQLite plans a statement anew at each run if its LIMIT is a bare parameter.
    const statement = this.#db.prepare(text.replace("LIMIT ?", "LIMIT +?"));
    this.#statements.set(text, statement);
    return statement;
  }

  #enqueue<Result>(queue: Job[], work: (sql: Sql) => Promise<Result>): Promise<Result> {
    this.#draining ??= new Promise<void>((resolve) => setImmediate(resolve)).then(() => this.#drain());
    return new Promise((resolve, reject) => {
      queue.push({ work, resolve, reject: (error) => reject(storeFailure(this.#db.name, error)) });
    });
  }

  async #drain(): Promise<void> {
    while (this.#writes.length + this.#reads.length + this.#maintenance.length > 0) {
      // Taken together, so that no read runs before a write that was asked for earlier.
      const [writes, reads, maintenance] = [this.#writes.splice(0), this.#reads.splice(0), this.#maintenance.splice(0)];
      if (writes.length) await this.#transact("BEGIN IMMEDIATE", writes);
      for (const read of reads) await this.#transact("BEGIN", [read]);
      for (const { work, resolve, reject } of maintenance) await work(this.#sql).then(resolve, reject);
    }
    this.#draining = undefined;
  }

  /** A job that fails is undone alone, unless SQLite itself has given up the whole transaction. */
  async #transact(begin: string, jobs: Job[]): Promise<void> {
    const run = (text: string): unknown => this.#prepare(text).run();
    const shared = jobs.length > 1;
    const settlements: (() => void)[] = [];
    try {
      run(begin);
      for (const job of jobs) {
        if (shared) run("SAVEPOINT job");
        try {
          const result = await job.work(this.#sql);
          settlements.push(() => job.resolve(result));
        } catch (error) {
          if (!shared || !this.#db.inTransaction) throw error;
          run("ROLLBACK TO job");
          job.reject(error);
        }
        if (shared) run("RELEASE job");
      }
      run("COMMIT");
    } catch (error) {
      if (this.#db.inTransaction) run("ROLLBACK");
      for (const job of jobs) job.reject(error);
      return;
    }
    for (const settle of settlements) settle();
  }

  /** Indexes one step a second while writes keep coming, and without pause once they stop. */
  #indexLater(delayMs: number): void {
    this.#indexTimer ??= setTimeout(async () => {
      const busy = this.#writesSinceIndexing > 0;
      this.#writesSinceIndexing = 0;
      // A step that fails, as on a full disk, is tried again after the next write.
      const more = await this.#enqueue(this.#writes, indexSome).catch(() => false);
      this.#indexTimer = undefined;
      if (more && this.#db.open) this.#indexLater(busy ? INDEX_DELAY_MS : 0);
    }, delayMs).unref();
  }
}
