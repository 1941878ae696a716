// The model's history, kept as JSON so that a request is one join. A live session and a replay of its log take the
// same steps here, so both give the same request.
import type { EntryOf } from "../../protocol/log.ts";
import { type CallItem, type ModelItem, outputFor } from "../../protocol/model-items.ts";

export type HistoryEntry = EntryOf<"model" | "context">;

const OUTCOME_UNKNOWN =
  "aborted: this call was cut short and its outcome is unknown. It may have run in part or in full; check before you repeat it.";

const PLAIN_MESSAGE = /^\{"kind":"model","item":\{"type":"message",(?:"id":"[\w-]*",)?"role":"(\w+)"/;
const ITEM_OFFSET = '{"kind":"model","item":'.length;

const callIdOf = (item: ModelItem): string | undefined => ("call_id" in item ? item.call_id : undefined);

export class History {
  /** Roughly what it takes in memory and in a request. */
  size = 0;
  readonly #items: string[] = [];
  readonly #contexts = new Map<string, string>();
  /** The calls of the newest reply. Their outputs finish in any order, and join the items in this one. */
  readonly #calls = new Map<string, { type: CallItem["type"]; output: string | null }>();

  static of(entries: readonly string[]): History {
    const history = new History();
    for (const json of entries) {
      // Most of a long history is messages, whose first bytes say all that matters here.
      const role = PLAIN_MESSAGE.exec(json)?.[1];
      if (role && json.endsWith("}}")) history.#addFrom(role, json.slice(ITEM_OFFSET, -1));
      else history.add(JSON.parse(json));
    }
    return history;
  }

  add(entry: HistoryEntry): void {
    if (entry.kind === "model") {
      this.#addItem(entry.item, entry.sameReply === true);
      return;
    }
    this.#closeCalls();
    for (const item of entry.items) {
      const json = this.#push(JSON.stringify(item));
      if (entry.section) this.#contexts.set(entry.section, json);
    }
  }

  /** The newest item that was given for a section of the context, as JSON. */
  contextOf(section: string): string | undefined {
    return this.#contexts.get(section);
  }

  /** The input of the next request. Every call in it has an output, whatever became of the call. */
  input(): readonly string[] {
    this.#closeCalls();
    return this.#items;
  }

  /** Entries from which `History.of` makes a copy, with open calls closed in the copy only. */
  entries(): string[] {
    return [...this.#items, ...this.#outputs()].map((json) => `{"kind":"model","item":${json}}`);
  }

  #addItem(item: ModelItem, sameReply: boolean): void {
    const callId = callIdOf(item);
    if (callId && item.type.endsWith("_output")) {
      // An output with no call before it would make the provider refuse every later request.
      const call = this.#calls.get(callId);
      if (call) call.output ??= JSON.stringify(item);
      return;
    }
    if (sameReply) this.#push(JSON.stringify(item));
    else this.#addFrom(item.type === "message" ? item.role : "assistant", JSON.stringify(item));
    if (callId)
      this.#calls.set(callId, { type: item.type === "custom_tool_call" ? item.type : "function_call", output: null });
  }

  /** The calls are over once somebody else speaks, or the model speaks again after their outputs. */
  #addFrom(role: string, json: string): void {
    if (role !== "assistant" || this.#hasOutputs()) this.#closeCalls();
    this.#push(json);
  }

  #hasOutputs(): boolean {
    for (const { output } of this.#calls.values()) if (output !== null) return true;
    return false;
  }

  #outputs(): string[] {
    return Array.from(
      this.#calls,
      ([call_id, { type, output }]) => output ?? JSON.stringify(outputFor({ type, call_id }, OUTCOME_UNKNOWN)),
    );
  }

  #closeCalls(): void {
    if (this.#calls.size === 0) return;
    for (const json of this.#outputs()) this.#push(json);
    this.#calls.clear();
  }

  #push(json: string): string {
    this.#items.push(json);
    this.size += json.length;
    return json;
  }
}
