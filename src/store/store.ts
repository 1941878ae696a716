// The store's interface. It names operations, never SQL. A write resolves only once it is durable.
import type { AgentStatus, EdgeStatus } from "../protocol/agents.ts";
import type { ItemsView, ThreadItem, Turn, TurnError } from "../protocol/items.ts";
import type { JobSummary, Task } from "../protocol/jobs.ts";
import type { JsonText } from "../protocol/json-text.ts";
import type { LogEntry, Mail, Pending } from "../protocol/log.ts";
import type { JsonSchema, TokenUsage } from "../protocol/model-items.ts";
import type { Page, PageRequest } from "../protocol/paging.ts";
import type { Decision, PendingRequest, StoredRequest } from "../protocol/pending.ts";
import type { ThreadSettings } from "../protocol/settings.ts";
import type { GitInfo, SourceKind, ThreadRecord, ThreadSummary } from "../protocol/thread.ts";
import type { Spending } from "../protocol/usage.ts";

/** The right to write one thread. Each claim raises the epoch, which shuts out every earlier writer. */
export interface Lease {
  threadId: string;
  epoch: number;
}

/** The epoch of the lease that `create` grants. */
export const FIRST_EPOCH = 1;

export type ForkCut =
  | { type: "now" }
  | { type: "beforeTurn" | "afterTurn"; turnId: string }
  /** Counts from 0. Past the last user message, it cuts off an unfinished turn and nothing else. */
  | { type: "beforeUserMessage"; index: number };

export interface ForkPoint {
  threadId: string;
  /** The last entry that the fork holds. */
  seq: number;
  /** A turn that the cut leaves unfinished; the fork holds it as interrupted. */
  openTurnId: string | null;
  lastTurnId: string | null;
  usage: TokenUsage | null;
  hasUserMessage: boolean;
}

export interface NewThread {
  record: ThreadRecord;
  /** The history that it starts with, by reference unless `copy` is set. */
  base?: ForkPoint & { copy?: boolean };
  entries?: LogEntry[];
  inbox?: Pending[];
}

export interface AddressedMail {
  to: string;
  mail: Mail;
}

/** What a session commits in one step: all of it, or nothing. */
export interface Changes {
  entries: LogEntry[];
  /** Joins the thread's inbox. */
  queued?: Pending[];
  /** Ids that leave the inbox, because `entries` holds them now. */
  delivered?: string[];
  sent?: AddressedMail[];
  settings?: ThreadSettings;
  agentStatus?: AgentStatus;
  /** The thread's new total. */
  spending?: Spending;
  requests?: RequestChange[];
}

export type RequestChange = { save: PendingRequest } | { remove: string };

/** `untilMs` is when the next turn began. */
export interface TurnSpending {
  spending: Spending;
  fromMs: number;
  untilMs: number;
}

export interface Claim {
  lease: Lease;
  record: ThreadRecord;
  inbox: Pending[];
  head: number;
  /** What its own model calls have cost. */
  spending: Spending;
  requests: StoredRequest[];
  lastTurn: { id: string; outputSchema: JsonSchema | null; cutShort: boolean } | null;
}

export interface ThreadPatch {
  name?: string;
  projectId?: string | null;
  gitInfo?: Partial<GitInfo>;
}

export interface ThreadQuery extends PageRequest {
  sortKey?: "created_at" | "updated_at" | "recency_at" | null;
  archived?: boolean | null;
  /** Omitted or empty means every thread that is not a subagent, unless a parent or ancestor is given. */
  sourceKinds?: SourceKind[] | null;
  /** Omitted or empty means all. */
  modelProviders?: string[] | null;
  cwds?: string[] | null;
  /** Null selects the threads of no project. */
  projectId?: string | null;
  /** A case-sensitive literal in the name or preview. */
  title?: string | null;
  includedThreadIds?: string[] | null;
  excludedThreadIds?: string[] | null;
  parentThreadId?: string | null;
  ancestorThreadId?: string | null;
}

export interface TurnsQuery extends PageRequest {
  itemsView?: ItemsView | null;
  /** Reads the thread as it stood at this entry. */
  upTo?: number;
}

export interface ItemsQuery extends PageRequest {
  turnId?: string | null;
  /** In place of a cursor: start just past this item of the turn. */
  pastItemId?: string;
}

export interface ListedItem {
  turnId: string;
  item: ThreadItem;
  startedAtMs: number | null;
  completedAtMs: number | null;
}

export interface StoredAgent {
  thread: ThreadSummary;
  edge: EdgeStatus | null;
  status: AgentStatus;
  /** Its own model calls only, reverted ones included. */
  spending: Spending;
  /** A crash ended its newest turn, or came before a task that it was sent could start. */
  cutShort: boolean;
}

export interface Project {
  id: string;
  name: string;
  roots: { path: string }[];
  metadata: Record<string, string>;
  createdAt: number;
  updatedAt: number;
  recencyAt: number | null;
}

export type ProjectFields = Pick<Project, "name" | "roots" | "metadata">;

export interface Store {
  /** Stores a new thread, claimed by this process at `FIRST_EPOCH`. Returns the position of its last entry. */
  create(thread: NewThread): Promise<number>;
  /** Starts a hidden log, to be filled by `append` and then published or deleted. A dead process's are erased. */
  stage(record: ThreadRecord, base?: Pick<ForkPoint, "threadId" | "seq">): Promise<Lease>;
  /** Makes a staged log the history of a new, unclaimed thread. If that id is taken, drops it and returns false. */
  publish(staged: Lease, record: ThreadRecord): Promise<boolean>;
  /** Takes a stored thread for this process, and closes a turn that a crash left open. */
  claim(threadId: string): Promise<Claim>;
  release(lease: Lease): Promise<void>;
  /** Returns the position of the thread's last entry. */
  append(lease: Lease, changes: Changes): Promise<number>;
  /**
   * Shuts out a session that was lost, and fails its open turn, sending `finalMail` if there is one.
   * Returns the newest turn as it now stands, since the session may have committed its end just before.
   */
  abandon(lease: Lease, error: TurnError, finalMail?: AddressedMail): Promise<Turn | null>;
  revert(threadId: string, beforeTurnId: string): Promise<void>;
  update(threadId: string, patch: ThreadPatch): Promise<ThreadSummary>;
  setArchived(threadIds: string[], archived: boolean): Promise<void>;
  setEdges(threadIds: string[], edge: EdgeStatus): Promise<void>;
  /** Erases the threads, and every entry and large value that no other thread needs. */
  delete(threadIds: string[]): Promise<void>;

  read(threadId: string): Promise<ThreadRecord | null>;
  forkPoint(threadId: string, cut: ForkCut): Promise<ForkPoint>;
  /** The `model` and `context` entries since the last compaction, each as JSON. */
  modelHistory(threadId: string, upTo?: number): Promise<string[]>;
  /** The next entries after position `after`, a bounded number at a time; none at the end. */
  entries(threadId: string, after: number): Promise<{ seq: number; entry: LogEntry }[]>;
  turns(threadId: string, query: TurnsQuery): Promise<Page<Turn>>;
  items(threadId: string, query: ItemsQuery): Promise<JsonText<Page<ListedItem>>>;
  /** Cursors that page backwards from the newest turn and item, as of entry `upTo`. */
  newestCursors(threadId: string, upTo?: number): Promise<{ turns: string | null; items: string | null }>;
  list(query: ThreadQuery): Promise<Page<ThreadSummary>>;
  /** Threads in which a user's or agent's message holds the term, whatever its case. */
  search(term: string, query: ThreadQuery): Promise<Page<{ thread: ThreadSummary; snippet: string }>>;
  /** A root and all its descendants, parents first. */
  tree(rootId: string): Promise<StoredAgent[]>;
  /** The undelivered mail of a tree. */
  mail(rootId: string): Promise<AddressedMail[]>;
  isUndelivered(threadId: string, mailId: string): Promise<boolean>;
  turnSpending(threadId: string, turnId: string): Promise<TurnSpending>;

  /** The approvals that have no decision, oldest first: all, or those of one thread or tree. */
  openRequests(threadId: string | null): Promise<PendingRequest[]>;
  /** False if no such approval is open. */
  decideRequest(id: string, decision: Decision): Promise<boolean>;
  /** The decisions that no session has acted on yet. */
  decidedRequests(): Promise<{ id: string; decision: Decision }[]>;

  readTask(ownerId: string, key: string): Promise<Task | null>;
  /** Hands a task to another tool call of its owner. */
  adoptTask(ownerId: string, key: string, callId: string): Promise<Task | null>;
  readStep(jobId: string, key: string): Promise<string | null>;
  /** The first result that is saved under a key stands. */
  saveStep(jobId: string, key: string, result: string): Promise<void>;
  /** The newest first, without the archived. */
  jobs(): Promise<JobSummary[]>;

  /** `created` is false when the key has been used before. */
  createProject(
    project: ProjectFields & { id: string },
    idempotencyKey: string,
    threadIds: string[],
  ): Promise<{ project: Project; created: boolean }>;
  updateProject(id: string, fields: Partial<ProjectFields>): Promise<{ project: Project; changed: boolean }>;
  moveProject(id: string, beforeId: string | null): Promise<{ changed: boolean }>;
  /** Returns the ids of the threads that it held. */
  deleteProject(id: string): Promise<string[]>;
  readProject(id: string): Promise<Project | null>;
  listProjects(query: PageRequest & { sortKey?: "position" | "recencyAt" | null }): Promise<Page<Project>>;

  close(): Promise<void>;
}
