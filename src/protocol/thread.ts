// A thread as it is stored, and as clients see it.

import * as z from "zod";
import { type Turn, toSeconds } from "./items.ts";
import type { TokenUsage } from "./model-items.ts";
import type { TurnLimits } from "./runtime.ts";
import type { Environment, ThreadSettings } from "./settings.ts";
import { CODEX_VERSION } from "./version.ts";

export const ThreadId = z
  .guid({ error: (issue) => (issue.input === undefined ? "missing field" : "invalid thread id") })
  .toLowerCase();

export const HistoryMode = z.enum(["paginated", "legacy"]);
export type HistoryMode = z.output<typeof HistoryMode>;

export interface SpawnOrigin {
  parent_thread_id: string;
  depth: number;
  agent_path: string;
  agent_nickname: string | null;
  agent_role: string | null;
}

export type SessionSource =
  | "cli"
  | "vscode"
  | "exec"
  | "appServer"
  | "unknown"
  | { custom: string }
  | { subAgent: "review" | "compact" | { thread_spawn: SpawnOrigin } | { other: string } };

export const SourceKind = z.enum([
  "cli",
  "vscode",
  "exec",
  "appServer",
  "subAgent",
  "subAgentReview",
  "subAgentCompact",
  "subAgentThreadSpawn",
  "subAgentOther",
  "unknown",
]);
export type SourceKind = z.output<typeof SourceKind>;

export function spawnOriginOf(source: SessionSource): SpawnOrigin | null {
  const subAgent = typeof source === "object" && "subAgent" in source ? source.subAgent : null;
  return typeof subAgent === "object" && subAgent && "thread_spawn" in subAgent ? subAgent.thread_spawn : null;
}

/** The id of the root of a thread's tree. */
export const treeIdOf = ({ id, sessionId, source }: Pick<ThreadIdentity, "id" | "sessionId" | "source">): string =>
  spawnOriginOf(source) ? sessionId : id;

export function sourceKindOf(source: SessionSource): SourceKind {
  if (typeof source === "string") return source;
  if ("custom" in source) return "unknown";
  if (source.subAgent === "review") return "subAgentReview";
  if (source.subAgent === "compact") return "subAgentCompact";
  return spawnOriginOf(source) ? "subAgentThreadSpawn" : "subAgentOther";
}

export interface GitInfo {
  sha: string | null;
  branch: string | null;
  originUrl: string | null;
}

/** A subagent's own git worktree. */
export interface Worktree {
  path: string;
  branch: string;
  /** Recorded at creation: the `.git` file inside the worktree is never trusted. */
  gitDir: string;
  /** The top of the checkout that it was made from. */
  repository: string;
  baseCommit: string;
}

/** What a subagent was spawned with. */
export interface AgentTerms {
  tokenBudget: number | null;
  outputSchema: Record<string, unknown> | null;
  worktree: Worktree | null;
  /** False when the client that spawned it takes its answers, and its parent is not to be mailed them. */
  mailAnswers?: boolean;
  /** These replace the config's. */
  turnLimits?: TurnLimits;
}

/** What never changes about a thread. */
export interface ThreadIdentity {
  id: string;
  /** The root of its subagent tree; its own id for a root. */
  sessionId: string;
  forkedFromId: string | null;
  ephemeral: boolean;
  source: SessionSource;
  threadSource: string | null;
  originator: string;
  historyMode: HistoryMode;
  createdAtMs: number;
  agent: AgentTerms | null;
}

/** What a listing shows. */
export interface ThreadSummary extends ThreadIdentity {
  settings: Pick<ThreadSettings, "model" | "modelProvider" | "effort" | "cwd" | "environments">;
  name: string | null;
  /** The start of the first user message. */
  preview: string;
  projectId: string | null;
  gitInfo: GitInfo | null;
  archived: boolean;
  updatedAtMs: number;
  /** When its newest turn began. */
  recencyAtMs: number;
}

export interface ThreadRecord extends ThreadSummary {
  settings: ThreadSettings;
  usage: TokenUsage | null;
}

export type ThreadStatus =
  { type: "notLoaded" | "idle" | "systemError" } | { type: "active"; activeFlags: "waitingOnApproval"[] };

export const IDLE: ThreadStatus = { type: "idle" };
export const NOT_LOADED: ThreadStatus = { type: "notLoaded" };

export interface Thread {
  id: string;
  sessionId: string;
  forkedFromId: string | null;
  parentThreadId: string | null;
  environments: Environment[];
  preview: string;
  name: string | null;
  ephemeral: boolean;
  projectId: string | null;
  historyMode: HistoryMode;
  modelProvider: string;
  model: string;
  reasoningEffort: string | null;
  createdAt: number;
  updatedAt: number;
  recencyAt: number;
  status: ThreadStatus;
  path: string | null;
  cwd: string;
  cliVersion: string;
  originator: string;
  source: SessionSource;
  canAcceptDirectInput: boolean | null;
  threadSource: string | null;
  agentNickname: string | null;
  agentRole: string | null;
  gitInfo: GitInfo | null;
  turns: Turn[];
}

/** Where a thread's rollout is exported. The file need not exist: the path always resolves to the store. */
export function rolloutPath(home: string, { id, createdAtMs }: Pick<ThreadIdentity, "id" | "createdAtMs">): string {
  const time = new Date(createdAtMs).toISOString().slice(0, 19);
  const day = time.slice(0, 10).replaceAll("-", "/");
  return `${home}/sessions/${day}/rollout-${time.replaceAll(":", "-")}-${id}.jsonl`;
}

export function threadView(home: string, thread: ThreadSummary, status: ThreadStatus, turns: Turn[] = []): Thread {
  const origin = spawnOriginOf(thread.source);
  return {
    id: thread.id,
    sessionId: thread.sessionId,
    forkedFromId: thread.forkedFromId,
    parentThreadId: origin?.parent_thread_id ?? null,
    environments: thread.settings.environments,
    preview: thread.preview,
    name: thread.name,
    ephemeral: thread.ephemeral,
    projectId: thread.projectId,
    historyMode: thread.historyMode,
    modelProvider: thread.settings.modelProvider,
    model: thread.settings.model,
    reasoningEffort: thread.settings.effort,
    createdAt: toSeconds(thread.createdAtMs),
    updatedAt: toSeconds(thread.updatedAtMs),
    recencyAt: toSeconds(thread.recencyAtMs),
    status,
    path: thread.ephemeral ? null : rolloutPath(home, thread),
    cwd: thread.settings.cwd,
    cliVersion: CODEX_VERSION,
    originator: thread.originator,
    source: thread.source,
    canAcceptDirectInput: status.type === "notLoaded" ? null : origin === null,
    threadSource: thread.threadSource,
    agentNickname: origin?.agent_nickname ?? null,
    agentRole: origin?.agent_role ?? null,
    gitInfo: thread.gitInfo,
    turns,
  };
}
