// Turns log entries into a rollout's lines.

import { isDeepStrictEqual } from "node:util";
import { toSeconds } from "../../protocol/items.ts";
import { escapeLineSeparators } from "../../protocol/json-lines.ts";
import type { EntryOf, LogEntry } from "../../protocol/log.ts";
import { isCall, type ModelItem } from "../../protocol/model-items.ts";
import type { ThreadRecord } from "../../protocol/thread.ts";
import { AGENTS, CODEX_AGENTS } from "../../tools/names.ts";
import { renameKeys, renameVariant, toSnake } from "./casing.ts";
import { Decoder, initialState } from "./decoder.ts";
import type { Line } from "./lines.ts";
import { type Placed, ReplyOrder } from "./reply-order.ts";
import { writeHead } from "./session-meta.ts";
import { writeSettings } from "./settings.ts";
import { writeItem } from "./write-item.ts";

const event = (type: string, fields: object): Line => ({ type: "event_msg", payload: { type, ...fields } });

/** A model imitates the calls in its history, so those of the subagent tools get the namespace that Codex accepts. */
const responseItem = (item: ModelItem): Line => ({
  type: "response_item",
  payload: isCall(item) && item.namespace === AGENTS ? { ...item, namespace: CODEX_AGENTS } : item,
});

/** Codex refuses a line with half a surrogate pair, so one becomes the replacement character. */
const toJson = (value: unknown): string =>
  escapeLineSeparators(JSON.stringify(value)).replace(/\\(?:\\|ud[89a-f][0-9a-f]{2})/g, (escaped) =>
    escaped.length > 2 ? "\\ufffd" : escaped,
  );

/** How every export ends, and no line that Codex writes does. */
export const EXPORT_ENDING = '"heddle":[]}\n';

export class Encoder {
  readonly #record: ThreadRecord;
  /** Reads each line back, to learn whether it represents its entry exactly. */
  readonly #reader: Decoder;
  readonly #order = new ReplyOrder();
  #ordinal = 0;
  #atMs: number;
  #turnStartedAtMs = 0;
  #lastAgentMessage: string | null = null;

  constructor(record: ThreadRecord) {
    this.#record = record;
    this.#reader = new Decoder(initialState(record.settings));
    this.#atMs = record.createdAtMs;
  }

  opening(): string {
    return this.#text(writeHead(this.#record));
  }

  /** May hold text back, until a later entry or `closing`. */
  entry(entry: LogEntry): string {
    return this.#order
      .add(entry)
      .map((placed) => this.#place(placed))
      .join("");
  }

  #place({ entry, shown }: Placed): string {
    if ("atMs" in entry) this.#atMs = entry.atMs;
    // An entry that Codex has no line for is attached to an empty event.
    const [first = event("token_count", { info: null }), ...others] = this.#linesOf(shown);
    if (others.length > 0 || !this.#saysExactly(first, entry)) {
      first.heddle = [entry];
      this.#reader.read(first);
    }
    return [first, ...others.map((line) => ({ ...line, heddle: [] }))].map((line) => this.#text(line)).join("");
  }

  closing(): string {
    const { id, settings } = this.#record;
    const rest = this.#order.flush().map((placed) => this.#place(placed));
    return (
      rest.join("") +
      this.#text({
        ...event("thread_settings_applied", { thread_id: id, thread_settings: writeSettings(settings) }),
        heddle: [],
      })
    );
  }

  #saysExactly(line: Line, entry: LogEntry): boolean {
    const { state } = this.#reader;
    const trial = new Decoder({ ...state, turn: state.turn && { ...state.turn }, held: [] });
    try {
      const read = trial.read({ ...line, timestamp: new Date(this.#atMs).toISOString() });
      const exact = isDeepStrictEqual(read, [entry]) && trial.state.settings === state.settings;
      if (exact) Object.assign(state, trial.state);
      return exact;
    } catch {
      // A client may have injected an item that Codex's format has no room for.
      return false;
    }
  }

  #text(line: Line): string {
    return `${toJson({ timestamp: new Date(this.#atMs).toISOString(), ordinal: this.#ordinal++, ...line })}\n`;
  }

  #linesOf(entry: LogEntry): Line[] {
    switch (entry.kind) {
      case "turnStarted":
        this.#turnStartedAtMs = entry.atMs;
        this.#lastAgentMessage = null;
        return [
          event("task_started", {
            turn_id: entry.turnId,
            started_at: toSeconds(entry.atMs),
            model_context_window: null,
          }),
        ];
      case "turnEnded":
        return [this.#turnEnd(entry)];
      case "item": {
        const { turnId, item } = entry;
        if (item.type === "agentMessage") this.#lastAgentMessage = item.text;
        const times = {
          started_at_ms: item.startedAtMs ?? undefined,
          completed_at_ms: item.completedAtMs ?? undefined,
        };
        return [
          event("item_completed", { thread_id: this.#record.id, turn_id: turnId, item: writeItem(item), ...times }),
        ];
      }
      case "model":
        return [responseItem(entry.item)];
      case "context":
        return entry.items.map(responseItem);
      case "compacted":
        return [{ type: "compacted", payload: { message: "", replacement_history: [] } }];
      case "usage": {
        const { total, last, modelContextWindow } = entry.usage;
        return [
          event("token_count", {
            info: renameKeys({ totalTokenUsage: total, lastTokenUsage: last, modelContextWindow }, toSnake),
          }),
        ];
      }
    }
  }

  #turnEnd({ turnId, atMs, status, error }: EntryOf<"turnEnded">): Line {
    const turn = {
      turn_id: turnId,
      started_at: toSeconds(this.#turnStartedAtMs),
      completed_at: toSeconds(atMs),
      duration_ms: Math.max(atMs - this.#turnStartedAtMs, 0),
    };
    if (status === "interrupted") return event("turn_aborted", { ...turn, reason: "interrupted" });
    const failure = error && { message: error.message, codex_error_info: renameVariant(error.codexErrorInfo, toSnake) };
    return event("task_complete", { ...turn, last_agent_message: this.#lastAgentMessage, error: failure });
  }
}
