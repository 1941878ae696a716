// A thread's history is an append-only log of these entries. It holds the client's view and the model's side by side.
import { type Item, type ThreadItem, type TurnError, type TurnOutcome, wordsOf } from "./items.ts";
import type { TaskClaim } from "./jobs.ts";
import { type JsonSchema, type ModelItem, type TokenCounts, type TokenUsage, textMessage } from "./model-items.ts";

export type LogEntry =
  | { kind: "turnStarted"; turnId: string; atMs: number; outputSchema?: JsonSchema }
  /** `crashed` marks a turn that nobody chose to end, which `heddle/tree/continue` carries on. */
  | { kind: "turnEnded"; turnId: string; atMs: number; status: TurnOutcome; error: TurnError | null; crashed?: true }
  /** A completed item, as the client saw it. */
  | { kind: "item"; turnId: string; item: ThreadItem }
  /** An item of the model's history. */
  | { kind: "model"; item: ModelItem /** It belongs to the reply that made the calls before it. */; sameReply?: true }
  /** Instructions and surroundings for the model. Many threads have the same, so it is stored once. */
  | { kind: "context"; items: ModelItem[]; section?: string; annotation?: Annotation }
  /** The model's history starts afresh with the entries that follow. */
  | { kind: "compacted" }
  /** `spent` is what this entry adds to the thread's own count, against which budgets are held. */
  | {
      kind: "usage";
      turnId: string;
      usage: TokenUsage;
      spent: number;
      costUsd?: number /** What was spent, where `usage.last` is not that. */;
      counts?: TokenCounts;
    };

/** Input that is in the client's view, but that no UserPromptSubmit hook had seen when its turn ended. */
export interface WithheldInput {
  type: "withheld";
  prompt: string;
  items: ModelItem[];
}

/** A fact about the model's history that is no part of any request. */
export type Annotation =
  | WithheldInput
  /** The hooks have seen the oldest withheld input. */
  | { type: "checked" }
  /** The effort that requests name from here on. A later change of effort is an item. */
  | { type: "effort"; effort: string }
  /** The provider refused the history as it stands here. */
  | { type: "refused" }
  /** An open call has done nothing yet, and waits for approval; or it may take effect from here on. */
  | { type: "unapproved" | "mayRun"; callId: string }
  /** A subagent was forked here, so the calls that are open go on in its parent. */
  | { type: "spawned" };

export const annotated = (annotation: Annotation): EntryOf<"context"> => ({ kind: "context", items: [], annotation });

export type EntryOf<Kind extends LogEntry["kind"]> = Extract<LogEntry, { kind: Kind }>;

/** Input that is committed, but that the model has not been given yet. */
export type Pending =
  /** `unchecked` input must pass the thread's hooks first. */
  | { kind: "input"; id: string; item: Item<"userMessage">; modelItems: ModelItem[]; unchecked?: boolean }
  /** Mail that `wakes` starts a turn in an idle agent. */
  | { kind: "mail"; id: string; modelItems: ModelItem[]; wakes: boolean; task?: TaskClaim };

export type Mail = Extract<Pending, { kind: "mail" }>;

/** The entries that move pending input into the history. */
export function deliveryOf(pending: Pending, turnId: string): LogEntry[] {
  const items = pending.modelItems;
  const entries = items.map((item): LogEntry => ({ kind: "model", item }));
  if (pending.kind === "mail") return entries;
  const { item, unchecked } = pending;
  return [
    { kind: "item", turnId, item },
    ...(unchecked ? [annotated({ type: "withheld", prompt: wordsOf(item), items })] : entries),
  ];
}

const TURN_ABORTED: ModelItem = textMessage(
  "user",
  "<turn_aborted>\nThe previous turn was stopped before its end. A command or tool call from it may have partly run: " +
    "check before you rely on it or repeat it.\n</turn_aborted>",
);

/** What the model is told where a turn stops short. A subagent's parent has not stopped, so it is told nothing. */
export const breakInHistory = (forSubagent: boolean): EntryOf<"model" | "context"> =>
  forSubagent ? annotated({ type: "spawned" }) : { kind: "model", item: TURN_ABORTED };

/**
 * The entries that end a turn, whether its session, a crash repair or a fork ends it. Input that was acknowledged
 * joins the history, though no model has seen it.
 */
export function endOfTurn(
  end: Omit<EntryOf<"turnEnded">, "kind">,
  { undelivered = [], forSubagent = false }: { undelivered?: readonly Pending[]; forSubagent?: boolean } = {},
): LogEntry[] {
  return [
    ...undelivered.flatMap((pending) => deliveryOf(pending, end.turnId)),
    ...(end.status === "interrupted" && !end.crashed ? [breakInHistory(forSubagent)] : []),
    { kind: "turnEnded", ...end },
  ];
}

const MAX_PREVIEW_LENGTH = 1000;

/** The start of the first user message among some entries. */
export function previewOf(entries: readonly LogEntry[]): string | undefined {
  const first = entries.find((entry) => entry.kind === "item" && entry.item.type === "userMessage");
  if (first?.kind !== "item") return undefined;
  return wordsOf(first.item)
    .slice(0, MAX_PREVIEW_LENGTH)
    .replace(/\p{Surrogate}/gu, "");
}
