// All that a session and the main thread know of each other. Everything here crosses between threads as plain data.

import type { Actor } from "xstate";
import type { hostMachine } from "../../machines/host.ts";
import type { TurnPlan } from "../../machines/session-effects.ts";
import type { McpToolInfo } from "../../src/extensions/mcp/offer.ts";
import type { AgentStatus, SpawnOptions } from "../../src/protocol/agents.ts";
import type { ErrorCode } from "../../src/protocol/errors.ts";
import type { Trace } from "../../src/protocol/inspection.ts";
import type { Item, McpToolResult, ThreadItem, Turn, UserInput } from "../../src/protocol/items.ts";
import type { Mail, Pending } from "../../src/protocol/log.ts";
import type { JsonSchema, ModelItem, TokenUsage } from "../../src/protocol/model-items.ts";
import type { PendingRequest, StoredRequest } from "../../src/protocol/pending.ts";
import type { McpServerConfig, ThreadConfig } from "../../src/protocol/runtime.ts";
import type { ThreadIdentity, ThreadStatus } from "../../src/protocol/thread.ts";
import type { Price, Spending } from "../../src/protocol/usage.ts";
import type { WorkspaceAction, WorkspaceResults } from "../../src/protocol/workspaces.ts";
import type { AddressedMail, Lease } from "../../src/store/store.ts";
import type { Remote } from "../../src/support/remote.ts";
import type { Attributes } from "../../src/tracing/span.ts";

/** The id that a session's first event must carry. */
export const INITIAL_SUBMISSION_ID = "";

export interface SessionSpec {
  thread: ThreadIdentity;
  config: ThreadConfig;
  origin: "startup" | "clear" | "resume" | "fork";
  /** Null for an ephemeral thread. */
  lease: Lease | null;
  /** The model's history as log entries in JSON; null when it is to be read from the store at its first use. */
  history: string[] | null;
  inbox: Pending[];
  usage: TokenUsage | null;
  spending: Spending;
  /** The approvals that a turn was waiting for when it was cut short. */
  requests: StoredRequest[];
  lastTurnId: string | null;
  unfinished: TurnPlan | null;
  /** It must have a slot in its tree before it calls the model. */
  queued: boolean;
  /** It must reserve tokens before it calls the model. */
  budgeted: boolean;
  rawEvents: boolean;
  traced: boolean;
  /** It works for Heddle itself, and gets no tools. */
  internal: boolean;
}

export interface UserMessage {
  id?: string;
  input: UserInput[];
  clientId: string | null;
}

/** A point in a session's stream of updates: the log up to `head`, and the items that are under way there. */
export interface StreamPosition {
  head: number;
  open: { turnId: string; item: ThreadItem }[];
}

export type ClientAnswer = { result: unknown } | { error: string };

/** What a session tells the main thread, in order. Nothing is told before what it reports has been committed. */
export type SessionUpdate =
  | { type: "configured"; submissionId: string }
  /** Notifications of one method, already as lines. */
  | { type: "lines"; method: string; text: string }
  | { type: "status"; status: ThreadStatus; turnId: string | null }
  | { type: "requestOpened"; ask: number; method: string; params: object; pending?: PendingRequest }
  | { type: "requestClosed"; ask: number }
  | { type: "mail"; addressed: AddressedMail; completesTask?: boolean }
  | { type: "turnEnded"; status: AgentStatus }
  /** A model call is over; `spending` is the thread's own total. */
  | { type: "spent"; spending: Spending }
  | { type: "position"; position: StreamPosition }
  /** An idle ephemeral session is past the memory budget. It is no longer counted, until its next turn or `touch`. */
  | { type: "evictable" }
  | { type: "stopped"; failure: { code: ErrorCode; message: string } | null; trace?: Trace };

/** The start or the end of a span. */
export type SpanEvent = { id: number; attributes: Attributes; atMs: number } & (
  | { parentId: number | null; name: string }
  | { failure: string | null }
);

export interface SessionReport {
  state: string;
  since: number;
  detail: string | null;
}

export interface SessionCommands {
  register(head: number): void;
  /** Joins the running turn if there is one. */
  startTurn(message: UserMessage, outputSchema: JsonSchema | null, config: ThreadConfig | null): Promise<Turn>;
  steer(message: UserMessage, expectedTurnId: string): Promise<string>;
  /** Commits a task for a subagent. It joins the running turn if there is one, which must be the expected one. */
  assign(task: Mail, expectedTurnId: string | null): Promise<Turn>;
  /** With a null id it stops whatever turn is running, or does nothing. */
  interrupt(turnId: string | null): Promise<void>;
  /** Ends the commands that have outlived their calls. */
  endProcesses(): Promise<void>;
  listCommands(): Item<"commandExecution">[];
  /** False if no such command is running. */
  endCommand(processId: string): Promise<boolean>;
  /** Changes the settings without starting a turn. */
  configure(config: ThreadConfig): Promise<void>;
  compact(): Promise<void>;
  /** Carries on a turn that a crash cut short, or starts a task that is waiting. Says whether it did. */
  continueTurn(): Promise<boolean>;
  inject(items: ModelItem[]): Promise<void>;
  receive(mail: Mail): void;
  noteActivity(kind: Item<"subAgentActivity">["kind"], agent: Omit<AgentHandle, "status">): void;
  answer(ask: number, answer: ClientAnswer): void;
  /** The client has taken this many characters of notifications. */
  credit(characters: number): void;
  /** Counts the session as just used, in its host's memory budget. */
  touch(): void;
  setMcpServers(servers: McpServerConfig[]): void;
  /** Resolves once its MCP servers have been listed, or have failed. */
  mcpAttached(): Promise<void>;
  reportPosition(): void;
  /** The history of an ephemeral thread, as if it were interrupted now. */
  snapshot(forSubagent?: boolean): string[];
  report(): SessionReport;
  trace(): Trace;
  /** Says whether the session is now stopping. */
  shutDown(onlyIfIdle: boolean): boolean;
}

export interface AgentHandle {
  threadId: string;
  path: string;
  status: AgentStatus;
}

/** What a session may ask about other agents. It fails cleanly once the manager is gone. */
export interface AgentControl {
  spawnAgent(options: SpawnOptions, spanId: number | null): Promise<AgentHandle>;
  /** Finds the recipient of a message; for a task, also loads it. */
  addressAgent(target: string, forTask: boolean): Promise<AgentHandle>;
  /** These two report the status that the agent had before. */
  interruptAgent(target: string): Promise<AgentHandle>;
  closeAgent(target: string): Promise<AgentHandle>;
  actOnAgentWorkspace(target: string, action: WorkspaceAction): Promise<WorkspaceResults[WorkspaceAction]>;
  listAgents(pathPrefix: string | null): Promise<AgentHandle[]>;
  acquireSlot(): Promise<void>;
  releaseSlot(): void;
  /** Returns the most output tokens that the call may ask for. */
  reserveTokens(estimatedInput: number, price: Price | null): Promise<number>;
}

export interface SessionPeer extends AgentControl {
  /** Resolves on the main thread when the session has ended, however it did. */
  readonly stopped: Promise<void>;
  onUpdates(updates: SessionUpdate[]): void;
  /** The commonest update, a delta by itself, in the form that is cheapest to send. */
  onLines(method: string, text: string): void;
  trace(event: SpanEvent): void;
  review(action: string, recentUserText: string): Promise<{ approved: boolean; reason: string }>;
  attachMcp(servers: McpServerConfig[]): Promise<McpToolInfo[]>;
  callMcp(server: string, tool: string, args: unknown, callId: string): Promise<McpToolResult & { isError: boolean }>;
  cancelMcp(callId: string): void;
}

export interface HostSurvey {
  /** By session key, the reports that differ from those of the last survey. */
  changed: [number, SessionReport][];
  busy: number;
  heapBytes: number;
}

/** One worker, as inspection sees it. */
export interface PooledHost {
  readonly name: string;
  readonly actor: Actor<typeof hostMachine>;
  readonly peers: ReadonlyMap<number, SessionPeer>;
  survey(afresh: boolean): Promise<HostSurvey>;
}

export interface SessionPool {
  readonly hosts: readonly PooledHost[];
  open(spec: SessionSpec, peer: SessionPeer, dedicatedTo: string | null): Remote<SessionCommands>;
  close(): Promise<void>;
}
