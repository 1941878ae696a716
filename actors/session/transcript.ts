// The client's view of a session: its notifications, and the items that are under way.
import type { Delta } from "../../src/model/types.ts";
import type { ThreadItem } from "../../src/protocol/items.ts";
import { notificationLine, rawNotificationLine } from "../../src/protocol/wire.ts";
import { GrowingText } from "../../src/support/growing-text.ts";
import type { StreamPosition } from "./contract.ts";
import type { Journal } from "./journal.ts";

const DELTA_METHODS = {
  text: "item/agentMessage/delta",
  summaryPart: "item/reasoning/summaryPartAdded",
  summary: "item/reasoning/summaryTextDelta",
  reasoning: "item/reasoning/textDelta",
} as const;

const INDEX_FIELDS = { summaryPart: "summaryIndex", summary: "summaryIndex", reasoning: "contentIndex" } as const;

/** Far beyond any real message. It keeps a model that never stops from filling memory. */
const MAX_PARTIAL_LENGTH = 4 * 1024 * 1024;

interface OpenItem {
  turnId: string;
  item: ThreadItem;
  /** The parts that its deltas have brought, so that a client that joins late misses nothing. */
  streamed: Record<"text" | "summary" | "reasoning", GrowingText[]>;
  /** The JSON with which the parameters of each of its deltas begin. */
  deltaPrefix: string;
}

function keep(parts: GrowingText[], index: number, text: string): void {
  if (index === parts.length) parts.push(new GrowingText());
  const part = parts[index];
  if (part && part.length < MAX_PARTIAL_LENGTH) part.add(text);
}

function soFar({ item, streamed: { text, summary, reasoning } }: OpenItem): ThreadItem {
  if (item.type === "agentMessage") return { ...item, text: item.text + text.join("") };
  if (item.type === "reasoning") return { ...item, summary: summary.map(String), content: reasoning.map(String) };
  return structuredClone(item);
}

export class Transcript {
  readonly #journal: Journal;
  readonly #threadId: string;
  readonly #open = new Map<string, OpenItem>();

  constructor(journal: Journal, threadId: string) {
    this.#journal = journal;
    this.#threadId = threadId;
  }

  notify(method: string, params: object): void {
    this.#journal.emitLine(method, notificationLine(method, { threadId: this.#threadId, ...params }));
  }

  start(turnId: string, given: ThreadItem): void {
    const startedAtMs = Date.now();
    const item = { ...given, startedAtMs, completedAtMs: null };
    const deltaPrefix = JSON.stringify({ threadId: this.#threadId, turnId, itemId: item.id }).slice(0, -1);
    this.#open.set(item.id, { turnId, item, deltaPrefix, streamed: { text: [], summary: [], reasoning: [] } });
    this.notify("item/started", { turnId, item, startedAtMs });
  }

  /** Starts the item too, if that has not been done. */
  complete<Given extends ThreadItem>(turnId: string, given: Given): Given {
    if (!this.#open.has(given.id)) this.start(turnId, given);
    const completedAtMs = Date.now();
    const item = { ...given, startedAtMs: this.#open.get(given.id)?.item.startedAtMs, completedAtMs };
    this.#open.delete(item.id);
    this.#journal.record({ kind: "item", turnId, item });
    this.notify("item/completed", { turnId, item, completedAtMs });
    return item;
  }

  /** Forgets an item that will never complete, such as the half message of a stream that was cut. */
  drop(itemId: string): void {
    this.#open.delete(itemId);
  }

  /** The hottest path there is: it builds its line by hand, and passes through no machine. */
  delta(delta: Delta): void {
    const open = this.#open.get(delta.itemId);
    if (!open) return;
    let fields = delta.type === "summaryPart" ? "" : `,"delta":${JSON.stringify(delta.text)}`;
    if (delta.type !== "text") fields += `,"${INDEX_FIELDS[delta.type]}":${delta.index}`;
    if (delta.type !== "summaryPart")
      keep(open.streamed[delta.type], delta.type === "text" ? 0 : delta.index, delta.text);
    const method = DELTA_METHODS[delta.type];
    this.#journal.emitLine(method, rawNotificationLine(method, `${open.deltaPrefix}${fields}}`));
  }

  openItems(): StreamPosition["open"] {
    return Array.from(this.#open.values(), (open) => ({ turnId: open.turnId, item: soFar(open) }));
  }
}
