// All that the rest of the server sees of threads. Anyone may look at one; only its mailbox lets a caller change it.
import type { HeddleError } from "../../src/protocol/errors.ts";
import type { Trace } from "../../src/protocol/inspection.ts";
import type { Turn } from "../../src/protocol/items.ts";
import type { Mail } from "../../src/protocol/log.ts";
import type { JsonSchema } from "../../src/protocol/model-items.ts";
import type { ThreadConfig } from "../../src/protocol/runtime.ts";
import type { SettingsRequest, ThreadSettings } from "../../src/protocol/settings.ts";
import type { ThreadRecord, ThreadStatus } from "../../src/protocol/thread.ts";
import type { Spending } from "../../src/protocol/usage.ts";
import type { Lease } from "../../src/store/store.ts";
import type { Remote } from "../../src/support/remote.ts";
import type { Span } from "../../src/tracing/span.ts";
import type { Client, Watchable } from "../clients/client.ts";
import type { SessionCommands, StreamPosition, UserMessage } from "../session/contract.ts";
import type { SessionSpans } from "./session-spans.ts";
import type { Placement, SpawnRequest, ThreadForkOptions, ThreadOptions } from "./spawn-request.ts";

export interface SessionView {
  readonly id: string;
  readonly spans: SessionSpans | undefined;
  readonly commands: Remote<Pick<SessionCommands, "report" | "trace" | "snapshot">>;
}

/** The commands that change what the thread itself keeps track of, and which it alone may send. */
type Reserved = "register" | "startTurn" | "configure" | "setMcpServers" | "shutDown";

export interface SessionHandle extends SessionView {
  readonly lease: Lease | null;
  readonly commands: Remote<Omit<SessionCommands, Reserved>>;
  /** Holds back the session's events at a known position of its log, until `resumeEvents`. */
  pauseEvents(): Promise<StreamPosition>;
  resumeEvents(): void;
}

export interface LoadedThread extends Watchable {
  readonly id: string;
  /** As it was when its newest session began. The store has what has changed since. */
  readonly record: ThreadRecord;
  readonly config: ThreadConfig;
  /** How many MCP reloads its config has caught up with. */
  readonly mcpReloads: number;
  readonly placement: Placement;
  /** It works for Heddle itself, and no client hears of it. */
  readonly internal: boolean;
  /** What the embedder and its extensions keep with the thread. */
  readonly data: Readonly<Record<string, unknown>>;
  /** Resolves once the extensions have heard that it is loaded. */
  readonly announced: Promise<void> | undefined;
  readonly status: ThreadStatus;
  readonly openTurnId: string | null;
  readonly lastTurnId: string | null;
  /** What its own model calls have cost. */
  readonly spending: Spending;
  readonly watchers: ReadonlySet<Client>;
  /** Null between the end of one session and the thread's next use. */
  readonly session: SessionView | null;
  trace(): Trace;
  /** Runs `work` in the thread's mailbox. See `Threads.enqueue`. */
  enqueue<Result>(work: (thread: ThreadCommands) => Result | Promise<Result>): Promise<Result>;
  /** Tells a root that the first of its subagents has started running, or the last has stopped. */
  noteSubagentActivity(): void;
  /** Ends its session for good. This skips the mailbox, so that no request can hold up a shutdown. */
  stop(): Promise<void>;
}

/** `cause` is the span that the resulting turn is traced under. */
export interface ThreadCommands extends LoadedThread {
  readonly session: SessionHandle | null;
  /** Its session, or a new one if it has lost its own. */
  ensureSession(): Promise<SessionHandle>;
  /** Joins the running turn if there is one. */
  startTurn(input: TurnInput, cause?: Span): Promise<Turn>;
  /** Carries on a turn that a crash cut short, or starts a task that is waiting. Says whether it did. */
  continueTurn(cause?: Span): Promise<boolean>;
  compact(cause?: Span): Promise<void>;
  receive(mail: Mail, cause?: Span): void;
  /** Stops whatever turn is running, and resolves once all its events have been passed on. */
  interrupt(): Promise<void>;
  updateSettings(settings: SettingsRequest): Promise<void>;
  /** Catches up with the latest MCP reload, if it has not yet. */
  refreshMcp(): Promise<void>;
  revert(beforeTurnId: string): Promise<void>;
  unload(options?: UnloadOptions): Promise<void>;
}

export interface UnloadOptions {
  /** A session that turns out to be running a turn stays, and so does its thread. */
  onlyIfIdle?: boolean;
  /** Whether clients are sent `thread/closed`. */
  closes?: boolean;
  /** What to tell whoever uses an ephemeral thread later. */
  because?: string;
}

export interface TurnInput {
  message: UserMessage;
  outputSchema?: JsonSchema | null;
  settings?: SettingsRequest;
}

/** Resolves the config of a thread that has these stored settings. */
export type Configure = (stored?: ThreadSettings) => Promise<ThreadConfig>;

/** Sole access to the thread with an id, loaded or not. Its mailbox hands one to each piece of work in turn. */
export interface ThreadAccess {
  readonly id: string;
  readonly loaded: ThreadCommands | undefined;
  /** Throws unless it is loaded. */
  require(): ThreadCommands;
  /** Loads it if need be, by default with its stored settings, and sees that it has a session. */
  resume(configure?: Configure, options?: ThreadOptions): Promise<ThreadCommands>;
  fork(configure: Configure, options?: ThreadForkOptions): Promise<LoadedThread>;
}

export interface Threads {
  /** These three leave out internal threads. */
  get(threadId: string): LoadedThread | undefined;
  require(threadId: string): LoadedThread;
  list(): LoadedThread[];
  /** Adds to an error about a missing thread why it is gone, if that is known. */
  explain(threadId: string, error: HeddleError): HeddleError;
  /** `prepare` reads the config. An MCP reload that comes after it has begun reaches the new thread too. */
  create(prepare: () => Promise<SpawnRequest>): Promise<LoadedThread>;
  /**
   * Runs `work` in a thread's mailbox, after all that is already there. Work in one mailbox may wait for another only
   * if that thread was made from its own, as a subagent or a fork is. So no two ever wait for each other.
   */
  enqueue<Result>(threadId: string, work: (target: ThreadAccess) => Result | Promise<Result>): Promise<Result>;
  /** The same, for work that nobody waits for. A failure is logged. */
  enqueueInBackground(threadId: string, work: (target: ThreadAccess) => unknown): void;
  /** Has every thread read its MCP servers again, ahead of any later request. */
  reloadMcp(): Promise<void>;
}
