// Start, resume, fork and subagent spawn each build one of these. Normalising it is the first step of creation.

import { invalidRequest } from "../../src/protocol/errors.ts";
import type { LogEntry, Pending } from "../../src/protocol/log.ts";
import type { ThreadConfig } from "../../src/protocol/runtime.ts";
import type { AgentTerms, HistoryMode, SessionSource, ThreadRecord } from "../../src/protocol/thread.ts";
import type { Claim, ForkCut, NewThread } from "../../src/store/store.ts";
import type { Span } from "../../src/tracing/span.ts";

/** Where a thread stands in its tree. */
export interface Placement {
  ancestorIds: readonly string[];
  budgeted: boolean;
  /** The role whose own worker hosts it. */
  dedicatedTo: string | null;
}

export type InitialHistory =
  | { type: "new" | "cleared"; entries?: LogEntry[] }
  | { type: "resumed"; claim: Claim }
  /** A stored fork refers to its source's log; an ephemeral one is given the model's history itself. */
  | { type: "forked"; source: ThreadRecord; base?: NewThread["base"]; snapshot?: string[] };

/** What a caller may choose for a new thread. All that is left out means a fresh, stored root. */
export interface ThreadOptions {
  /** An id that the caller has reserved. A resume refuses one. */
  reservedId?: string;
  ephemeral?: boolean | null;
  source?: SessionSource;
  threadSource?: string | null;
  serviceName?: string | null;
  /** The name of the client that asks, which is the originator unless something outranks it. */
  clientName?: string;
  historyMode?: HistoryMode | null;
  projectId?: string | null;
  rawEvents?: boolean | null;
  data?: Record<string, unknown>;
  /** What its creation is traced under. */
  span?: Span;
}

export interface ThreadForkOptions extends ThreadOptions {
  cut?: ForkCut;
  /** Copy the history, in place of referring to it. */
  copy?: boolean;
}

export interface SpawnRequest extends ThreadOptions {
  history: InitialHistory;
  config: ThreadConfig;
  /** How many MCP reloads `config` has caught up with, if it is older than this request. */
  mcpReloads?: number;
  parent?: ThreadRecord;
  agent?: AgentTerms;
  placement?: Placement;
  inbox?: Pending[];
  internal?: boolean;
}

export interface Defaults {
  newId(): string;
  /** Milliseconds since the epoch. It dates a thread's creation. */
  now(): number;
  source: SessionSource;
  /** Service names that become a thread's originator. */
  serviceNames: readonly string[];
}

function originatorOf({ serviceName, history, parent, clientName }: SpawnRequest, defaults: Defaults): string {
  if (serviceName && defaults.serviceNames.includes(serviceName)) return serviceName;
  const stored = history.type === "resumed" ? history.claim.record : history.type === "forked" ? history.source : null;
  return (
    stored?.originator ??
    parent?.originator ??
    (process.env.CODEX_INTERNAL_ORIGINATOR_OVERRIDE || clientName || "heddle")
  );
}

export function normalise(request: SpawnRequest, defaults: Defaults): ThreadRecord {
  const { history, parent, config } = request;
  const originator = originatorOf(request, defaults);
  if (history.type === "resumed") {
    if (request.reservedId) throw invalidRequest("a reserved id cannot be used to resume a thread");
    const { record } = history.claim;
    return { ...record, originator, source: request.source ?? record.source, settings: config.settings };
  }
  const id = request.reservedId ?? defaults.newId();
  const now = defaults.now();
  const fork = history.type === "forked" ? history : null;
  // A subagent takes its parent's history, but none of its labels.
  const labels = parent ? null : fork?.source;
  return {
    id,
    sessionId: parent?.sessionId ?? id,
    forkedFromId: fork?.source.id ?? null,
    ephemeral: request.ephemeral ?? parent?.ephemeral ?? false,
    source: request.source ?? defaults.source,
    threadSource: request.threadSource ?? null,
    originator,
    historyMode: request.historyMode ?? (fork?.source ?? parent)?.historyMode ?? "paginated",
    agent: request.agent ?? null,
    settings: config.settings,
    name: labels?.name ?? null,
    preview: (fork?.base?.hasUserMessage && labels?.preview) || "",
    projectId: request.projectId ?? labels?.projectId ?? null,
    gitInfo: labels?.gitInfo ?? null,
    archived: false,
    createdAtMs: now,
    updatedAtMs: now,
    recencyAtMs: now,
    usage: (labels && fork?.base?.usage) ?? null,
  };
}
