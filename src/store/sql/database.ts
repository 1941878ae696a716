// All that the store's logic needs from a database engine. The SQL in this folder is portable.

export type SqlValue = string | number | null;

/** Statements within one transaction. Parameters are written `?`. */
export interface Sql {
  get<Row>(text: string, ...values: SqlValue[]): Promise<Row | undefined>;
  all<Row>(text: string, ...values: SqlValue[]): Promise<Row[]>;
  /** Returns the number of rows changed. */
  run(text: string, ...values: SqlValue[]): Promise<number>;
  /** As `run`, but nobody waits for it, so it costs no round trip. If it fails, the transaction does. */
  send(text: string, ...values: SqlValue[]): void;
  /** Offers the entry that was inserted last to the search index, if the engine does not find it by itself. */
  index?(entry: { item_type: string | null; body: string }): void;
  /** From here on, excludes every other transaction that takes the lock of this name. */
  lock(name: string): void;
  /** Ends a SELECT whose rows no other transaction may change before this one ends. */
  readonly forUpdate: string;
}

export interface Fragment {
  text: string;
  values: SqlValue[];
}

export interface Database {
  /** Runs `work` on a snapshot that holds every write asked for before it, or at least those of the thread named. */
  read<Result>(work: (sql: Sql) => Promise<Result>, threadId?: string): Promise<Result>;
  /**
   * Runs `work` atomically, and resolves once it is durable. It may be run again after an attempt that was undone.
   * The writes that name a thread keep their order, and are refused if another node owns its tree.
   */
  write<Result>(work: (sql: Sql) => Promise<Result>, threadId?: string): Promise<Result>;
  /** A query for the ids of message entries that may hold a lowercase term. It may select more, never fewer. */
  mayHold(term: string): Fragment;
  /** A condition that a column is one of any number of strings. */
  oneOf(column: string, values: readonly string[]): Fragment;
  /** Removes what traces of deleted rows the engine keeps. */
  scrub(): Promise<void>;
  close(): Promise<void>;
}

/** The processes that share a store. */
export interface Owners {
  self: string;
  isAlive(owner: string, sql: Sql): boolean | Promise<boolean>;
}
