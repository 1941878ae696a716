import type { EntryOf, LogEntry } from "../../protocol/log.ts";
import { isCall, isOutput } from "../../protocol/model-items.ts";

/** An entry of the log, and the one that Codex is to read in its place. */
export interface Placed {
  entry: LogEntry;
  shown: LogEntry;
}

/**
 * The log has tool outputs as they finished, while a request has them after the whole reply and in the order of the
 * calls. Codex sends a rollout's items as they stand, so they are shown to it in the request's order.
 */
export class ReplyOrder {
  readonly #callRanks = new Map<string, number>();
  /** All from the reply's first output on. */
  readonly #held: LogEntry[] = [];

  /** Returns the entries whose order is now final. */
  add(entry: LogEntry): Placed[] {
    const output = entry.kind === "model" && isOutput(entry.item);
    const ofReply =
      output || entry.kind === "item" || entry.kind === "usage" || (entry.kind === "model" && entry.sameReply);
    const settled = ofReply ? [] : this.flush();
    if (entry.kind === "model" && isCall(entry.item)) this.#callRanks.set(entry.item.call_id, this.#callRanks.size);
    if (output || this.#held.length > 0) this.#held.push(entry);
    else settled.push({ entry, shown: entry });
    return settled;
  }

  flush(): Placed[] {
    if (this.#held.length === 0) return [];
    const held = this.#held.splice(0);
    const rankOf = ({ item }: EntryOf<"model">): number =>
      isOutput(item) ? (this.#callRanks.get(item.call_id) ?? 0) : -1;
    const ordered = held.filter((entry) => entry.kind === "model").sort((a, b) => rankOf(a) - rankOf(b));
    this.#callRanks.clear();
    return held.map((entry) => ({ entry, shown: (entry.kind === "model" && ordered.shift()) || entry }));
  }
}
