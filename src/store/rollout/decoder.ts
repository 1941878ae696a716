// Turns a rollout's lines into log entries, one line at a time.
import * as z from "zod";
import type { ErrorInfo, ThreadItem, TurnError, TurnOutcome } from "../../protocol/items.ts";
import type { LogEntry } from "../../protocol/log.ts";
import type { ThreadSettings } from "../../protocol/settings.ts";
import { renameVariant, toCamel } from "./casing.ts";
import { ExactEntries, LATEST_MS, Time } from "./exact.ts";
import { LEGACY_ITEMS } from "./legacy-events.ts";
import type { Line } from "./lines.ts";
import { readCompaction, readModelItem } from "./model-history.ts";
import { readItem } from "./read-item.ts";
import { applySettings } from "./settings.ts";

const text = z.string();
const seconds = Time.transform((value) => value * 1000)
  .pipe(Time)
  .nullish();
const count = z.int().default(0);

const Event = z.looseObject({ type: text });
const TurnStart = z.object({ turn_id: text.nullish(), started_at: seconds });
const TurnEnd = z.object({
  turn_id: text.nullish(),
  completed_at: seconds,
  duration_ms: z.int().nonnegative().nullish(),
  error: z
    .object({ message: text, codex_error_info: z.unknown().default(null), additional_details: text.nullish() })
    .nullish(),
});
const ItemEnd = z.object({
  turn_id: text,
  item: z.unknown(),
  started_at_ms: Time.nullish(),
  completed_at_ms: Time.nullish(),
});
const Counts = z
  .object({
    total_tokens: count,
    input_tokens: count,
    cached_input_tokens: count,
    cache_write_input_tokens: count,
    output_tokens: count,
    reasoning_output_tokens: count,
  })
  .transform((counts) => ({
    totalTokens: counts.total_tokens,
    inputTokens: counts.input_tokens,
    cachedInputTokens: counts.cached_input_tokens,
    cacheWriteInputTokens: counts.cache_write_input_tokens,
    outputTokens: counts.output_tokens,
    reasoningOutputTokens: counts.reasoning_output_tokens,
  }));
const Usage = z
  .object({ total_token_usage: Counts, last_token_usage: Counts, model_context_window: z.int().nullish() })
  .nullish();

/** Early versions of Codex undo turns with such a line. */
export interface Rollback {
  kind: "rollback";
  turns: number;
}

export type Decoded = LogEntry | Rollback;

/** All that a decoder remembers, as plain data, so that a fork can go on from a copy of its source's. */
export interface DecoderState {
  settings: ThreadSettings;
  turn: { id: string; atMs: number; open: boolean; implied: boolean } | null;
  /** Entries that the next line may still add to, or may have to precede. */
  held: LogEntry[];
  /** Names the turns and items that a legacy rollout leaves unnamed. */
  serial: number;
  totalTokens: number;
  lineAtMs: number;
}

export const initialState = (settings: ThreadSettings): DecoderState => ({
  settings,
  turn: null,
  held: [],
  serial: 0,
  totalTokens: 0,
  lineAtMs: 0,
});

/** Clamps a time in milliseconds to the second that the rollout states. */
const within = (secondMs: number | null | undefined, atMs: number): number =>
  typeof secondMs === "number" ? Math.min(Math.max(atMs, secondMs), secondMs + 999) : atMs;

/** A copied line gets a new timestamp, but a UUIDv7 keeps the time at which it was made. */
export const timeOfId = (id: string): number | undefined =>
  /^[0-9a-f]{8}-[0-9a-f]{4}-7/.test(id) ? Number.parseInt(id.slice(0, 8) + id.slice(9, 13), 16) : undefined;

export class Decoder {
  readonly state: DecoderState;

  constructor(state: DecoderState) {
    this.state = state;
  }

  /** Lines of a type that Heddle does not know give nothing, so that it can read a newer Codex's files. */
  read(line: Line, modelSideOnly = false): Decoded[] {
    const { state } = this;
    const lineAtMs = Date.parse(line.timestamp ?? "");
    const earlierAtMs = state.lineAtMs;
    if (lineAtMs >= 0 && lineAtMs <= LATEST_MS) state.lineAtMs = lineAtMs;
    if (line.type === "session_meta") return [];
    if (line.heddle !== undefined) return this.#emit(ExactEntries.parse(line.heddle));
    if (line.type === "response_item") return this.#modelItem(line.payload);
    if (line.type === "compacted") return this.#emit(readCompaction(line.payload));
    if (modelSideOnly) return [];
    if (line.type === "turn_context") state.settings = applySettings(state.settings, line.payload, false);
    return line.type === "event_msg" ? this.#event(Event.parse(line.payload), earlierAtMs) : [];
  }

  /** Ends a turn that the file leaves open. */
  finish(atMs = this.state.lineAtMs): LogEntry[] {
    return this.#emit(this.#unfinishedEnd(atMs));
  }

  #unfinishedEnd(atMs: number): LogEntry[] {
    const { turn } = this.state;
    return turn?.open ? [this.#end(turn.implied ? "completed" : "interrupted", Math.max(atMs, turn.atMs), null)] : [];
  }

  #end(status: TurnOutcome, atMs: number, error: TurnError | null): LogEntry {
    return { kind: "turnEnded", turnId: this.state.turn?.id ?? "", atMs, status, error };
  }

  #emit(entries: LogEntry[]): LogEntry[] {
    const { state } = this;
    for (const entry of entries) {
      if (entry.kind === "turnStarted") state.turn = { id: entry.turnId, atMs: entry.atMs, open: true, implied: false };
      if (entry.kind === "turnEnded" && state.turn) state.turn.open = false;
      if (entry.kind === "usage") state.totalTokens = entry.usage.total.totalTokens;
    }
    return state.held.length > 0 ? [...state.held.splice(0), ...entries] : entries;
  }

  #modelItem(payload: unknown): LogEntry[] {
    const { state } = this;
    const { entries, developerInstructions } = readModelItem(payload);
    if (developerInstructions) state.settings = { ...state.settings, developerInstructions };
    const [entry] = entries;
    const fromUser = entry?.kind === "model" && entry.item.type === "message" && entry.item.role === "user";
    if (!fromUser || state.turn?.implied === false) return this.#emit(entries);
    // The earliest rollouts mark no turns. There the event that follows a user's message shows that one began with it.
    const earlier = this.#emit([]);
    state.held = entries;
    return earlier;
  }

  #event(event: z.output<typeof Event>, earlierAtMs: number): Decoded[] {
    const { state } = this;
    switch (event.type) {
      case "task_started":
      case "turn_started": {
        const { turn_id, started_at } = TurnStart.parse(event);
        const turnId = turn_id ?? `turn-${++state.serial}`;
        const atMs = within(started_at, timeOfId(turnId) ?? state.lineAtMs);
        return [...this.finish(earlierAtMs), ...this.#emit([{ kind: "turnStarted", turnId, atMs }])];
      }
      case "task_complete":
      case "turn_complete":
      case "turn_aborted":
        return this.#turnEnd(event);
      case "item_completed": {
        const { turn_id: turnId, item: raw, started_at_ms, completed_at_ms } = ItemEnd.parse(event);
        const item = readItem(raw);
        if (item && started_at_ms) item.startedAtMs = started_at_ms;
        if (item && completed_at_ms) item.completedAtMs = completed_at_ms;
        return this.#emit(item ? [{ kind: "item", turnId, item }] : []);
      }
      case "token_count":
        return this.#usage(event.info);
      case "thread_settings_applied":
        state.settings = applySettings(state.settings, event.thread_settings, true);
        return [];
      case "thread_rolled_back":
        return [...this.finish(earlierAtMs), { kind: "rollback", turns: count.parse(event.num_turns) }];
      default: {
        const raw = LEGACY_ITEMS.get(event.type)?.parse(event);
        const item = raw && readItem({ id: "", ...raw });
        return item ? this.#legacyItem(item, earlierAtMs) : [];
      }
    }
  }

  #turnEnd(event: z.output<typeof Event>): LogEntry[] {
    const { turn, lineAtMs } = this.state;
    const { turn_id, completed_at, duration_ms, error } = TurnEnd.parse(event);
    if (!turn?.open || (turn_id && !turn.implied && turn_id !== turn.id)) return [];
    const atMs = within(completed_at, typeof duration_ms === "number" ? turn.atMs + duration_ms : lineAtMs);
    const failure = error && {
      message: error.message,
      codexErrorInfo: renameVariant(error.codex_error_info, toCamel) as ErrorInfo | null,
      additionalDetails: error.additional_details ?? null,
    };
    const status = event.type === "turn_aborted" ? "interrupted" : failure ? "failed" : "completed";
    return this.#emit([this.#end(status, atMs, failure ?? null)]);
  }

  #usage(info: unknown): LogEntry[] {
    const { turn, totalTokens } = this.state;
    const counts = Usage.parse(info);
    if (!counts) return [];
    const { total_token_usage: total, last_token_usage: last, model_context_window: window } = counts;
    const usage = { total, last, modelContextWindow: window ?? null };
    return this.#emit([
      { kind: "usage", turnId: turn?.id ?? "", usage, spent: Math.max(total.totalTokens - totalTokens, 0) },
    ]);
  }

  #legacyItem(item: ThreadItem, earlierAtMs: number): LogEntry[] {
    const { state } = this;
    const last = state.held.at(-1);
    // Each part of one reasoning item is an event of its own.
    if (item.type === "reasoning" && last?.kind === "item" && last.item.type === "reasoning") {
      last.item.summary.push(...item.summary);
      last.item.content.push(...item.content);
      return [];
    }
    const opening: LogEntry[] = [];
    if (!state.turn || (item.type === "userMessage" && (state.turn.implied || !state.turn.open))) {
      const usersMessage = last?.kind === "model" ? state.held.splice(0) : [];
      const turnId = `turn-${state.lineAtMs}-${state.serial}`;
      opening.push(...this.finish(earlierAtMs), { kind: "turnStarted", turnId, atMs: state.lineAtMs }, ...usersMessage);
      state.turn = { id: turnId, atMs: state.lineAtMs, open: true, implied: true };
    }
    item.id ||= `item-${++state.serial}`;
    const entry: LogEntry = { kind: "item", turnId: state.turn.id, item };
    if (item.type !== "reasoning") return [...opening, ...this.#emit([entry])];
    const earlier = this.#emit([]);
    state.held = [entry];
    return [...opening, ...earlier];
  }
}
