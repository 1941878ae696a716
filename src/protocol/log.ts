// A thread's history is an append-only log of these entries. It holds the client's view and the model's side by side.
import { type Item, type ThreadItem, type TurnError, type TurnOutcome, wordsOf } from "./items.ts";
import { type JsonSchema, type ModelItem, type TokenUsage, textMessage } from "./model-items.ts";

export type LogEntry =
  | { kind: "turnStarted"; turnId: string; atMs: number; outputSchema?: JsonSchema }
  /** `crashed` marks a turn that nobody chose to end, which `heddle/tree/continue` carries on. */
  | { kind: "turnEnded"; turnId: string; atMs: number; status: TurnOutcome; error: TurnError | null; crashed?: true }
  /** A completed item, as the client saw it. */
  | { kind: "item"; turnId: string; item: ThreadItem }
  /** An item of the model's history. */
  | { kind: "model"; item: ModelItem /** It belongs to the reply that made the calls before it. */; sameReply?: true }
  /** Instructions and surroundings for the model. Many threads have the same, so it is stored once. */
  | { kind: "context"; items: ModelItem[]; section?: string }
  /** The model's history starts afresh with the entries that follow. */
  | { kind: "compacted" }
  /** `spent` is what this entry adds to the thread's own count, against which budgets are held. */
  | { kind: "usage"; turnId: string; usage: TokenUsage; spent: number };

export type EntryOf<Kind extends LogEntry["kind"]> = Extract<LogEntry, { kind: Kind }>;

/** Input that is committed, but that the model has not been given yet. */
export type Pending =
  | { kind: "input"; id: string; item: Item<"userMessage">; modelItems: ModelItem[] }
  /** Mail that `wakes` starts a turn in an idle agent. */
  | { kind: "mail"; id: string; modelItems: ModelItem[]; wakes: boolean };

export type Mail = Extract<Pending, { kind: "mail" }>;

/** The entries that move pending input into the history. */
export function deliveryOf(pending: Pending, turnId: string): LogEntry[] {
  const entries = pending.modelItems.map((item): LogEntry => ({ kind: "model", item }));
  return pending.kind === "input" ? [{ kind: "item", turnId, item: pending.item }, ...entries] : entries;
}

export const TURN_ABORTED: ModelItem = textMessage(
  "user",
  "<turn_aborted>\nThe previous turn was stopped before its end. A command or tool call from it may have partly run: " +
    "check before you rely on it or repeat it.\n</turn_aborted>",
);

/** Ends a turn that a fork took while it was open. */
export const closingOf = (turnId: string, atMs: number): LogEntry[] => [
  { kind: "model", item: TURN_ABORTED },
  { kind: "turnEnded", turnId, atMs, status: "interrupted", error: null },
];

const MAX_PREVIEW_LENGTH = 1000;

/** The start of the first user message among some entries. */
export function previewOf(entries: readonly LogEntry[]): string | undefined {
  const first = entries.find((entry) => entry.kind === "item" && entry.item.type === "userMessage");
  if (first?.kind !== "item") return undefined;
  return wordsOf(first.item)
    .slice(0, MAX_PREVIEW_LENGTH)
    .replace(/\p{Surrogate}/gu, "");
}
