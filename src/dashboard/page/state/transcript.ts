// One thread's turns and notifications, folded into what the page shows.
import type { ThreadItem, Turn } from "../../../protocol/items.ts";

/** How a turn ended, if it did not complete. */
export interface TurnEnd {
  type: "turnEnd";
  id: string;
  turn: Turn;
}

export type TranscriptEntry = ThreadItem | TurnEnd;

interface Params {
  item: ThreadItem;
  turn: Turn;
  itemId: string;
  delta: string;
  summaryIndex: number;
}

const MAX_ENTRIES = 500;
export const MAX_OUTPUT_CHARACTERS = 20_000;

function extended(entry: TranscriptEntry, method: string, { delta, summaryIndex }: Params): TranscriptEntry {
  if (entry.type === "agentMessage") return { ...entry, text: entry.text + delta };
  if (entry.type === "commandExecution")
    return { ...entry, aggregatedOutput: `${entry.aggregatedOutput ?? ""}${delta}`.slice(-MAX_OUTPUT_CHARACTERS) };
  if (entry.type !== "reasoning" || method !== "item/reasoning/summaryTextDelta") return entry;
  const summary = [...entry.summary];
  summary[summaryIndex] = (summary[summaryIndex] ?? "") + delta;
  return { ...entry, summary };
}

export class TranscriptBuilder {
  readonly #entries = new Map<string, TranscriptEntry>();
  isPartial: boolean;

  /** The turns are oldest first. */
  constructor(turns: readonly Turn[], isPartial: boolean) {
    this.isPartial = isPartial;
    for (const turn of turns) {
      for (const item of turn.items) this.#put(item);
      this.#end(turn);
    }
  }

  get entries(): TranscriptEntry[] {
    return [...this.#entries.values()];
  }

  hear(method: string, given: object): void {
    const params = given as Params;
    const streaming = this.#entries.get(params.itemId);
    if (method === "item/started" || method === "item/completed") this.#put(params.item);
    else if (method === "turn/completed") this.#end(params.turn);
    else if (streaming && /delta$/i.test(method)) this.#put(extended(streaming, method, params));
  }

  #end(turn: Turn): void {
    if (turn.status === "failed" || turn.status === "interrupted") this.#put({ type: "turnEnd", id: turn.id, turn });
  }

  #put(entry: TranscriptEntry): void {
    this.#entries.set(entry.id, entry);
    if (this.#entries.size <= MAX_ENTRIES) return;
    const [oldest = ""] = this.#entries.keys();
    this.#entries.delete(oldest);
    this.isPartial = true;
  }
}
