import type { ThreadConfig } from "../../src/protocol/runtime.ts";
import type { ThreadRecord, ThreadStatus } from "../../src/protocol/thread.ts";
import type { Span } from "../../src/tracing/span.ts";
import type { Client } from "./clients.ts";
import type { SessionLink } from "./session-link.ts";

/** Where a thread stands in its tree. */
export interface Placement {
  ancestorIds: readonly string[];
  budgeted: boolean;
  /** The role whose own worker hosts it. */
  dedicatedTo: string | null;
}

export interface LiveOptions {
  placement: Placement;
  rawEvents: boolean;
  /** It works for Heddle itself, and no client hears of it. */
  internal: boolean;
}

export const IDLE: ThreadStatus = { type: "idle" };
export const NOT_LOADED: ThreadStatus = { type: "notLoaded" };

/** A loaded thread, as the registry holds it. It outlives a lost session, and so keeps its subscribers. */
export class LiveThread {
  readonly id: string;
  readonly options: LiveOptions;
  readonly subscribers = new Set<Client>();
  /** As it was when the thread loaded. The store has what has changed since. */
  record: ThreadRecord;
  config: ThreadConfig;
  /** Null between the loss of one session and the thread's next use. */
  session: SessionLink | null = null;
  status = IDLE;
  openTurnId: string | null = null;
  lastTurnId: string | null = null;
  /** What its own model calls have cost. */
  tokens = 0;
  /** What its next turn is traced under. */
  cause: Span | undefined;
  /** What the embedder and its extensions keep with the thread. */
  data: Readonly<Record<string, unknown>> = {};

  constructor(record: ThreadRecord, config: ThreadConfig, options: LiveOptions) {
    this.id = record.id;
    this.record = record;
    this.config = config;
    this.options = options;
  }
}
