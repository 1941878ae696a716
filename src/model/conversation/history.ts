// The model's history, kept as JSON so that a request is one join. A live session and a replay of its log take the
// same steps here, so both give the same request.
import { type Annotation, annotated, type EntryOf, type WithheldInput } from "../../protocol/log.ts";
import { type CallItem, isCall, isOutput, type ModelItem } from "../../protocol/model-items.ts";
import { OpenCalls } from "./open-calls.ts";

export type HistoryEntry = EntryOf<"model" | "context">;

const OUTCOME_UNKNOWN =
  "aborted: this call was cut short and its outcome is unknown. It may have run in part or in full; check before you repeat it.";
const PARENTS_CALL = "The agent that spawned you made this call, and gets its result.";

const PLAIN_MESSAGE = /^\{"kind":"model","item":\{"type":"message",(?:"id":"[\w-]*",)?"role":"(\w+)"/;
const ITEM_OFFSET = '{"kind":"model","item":'.length;
const EFFORT_UPDATE = '{"type":"configuration_update"';

export class History {
  /** In characters: roughly what it takes in memory and in a request. */
  size = 0;
  /** Where the items begin that came after the model's last words. Zero if it has said nothing. */
  unansweredFrom = 0;
  /** How many items there were when the provider last refused them, unless it has answered since. */
  refusedLength: number | null = null;
  /** The effort that requests name, and the one that updates in the history have set since. */
  effort: { first: string | null; updated: string | null } = { first: null, updated: null };
  readonly withheld: WithheldInput[] = [];
  readonly #items: string[] = [];
  readonly #contexts = new Map<string, string>();
  readonly #calls = new OpenCalls();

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

  /** Its items so far, without the outputs of the newest calls. */
  get items(): readonly string[] {
    return this.#items;
  }

  add(entry: HistoryEntry): void {
    if (entry.kind === "model") {
      this.#addItem(entry.item, entry.sameReply === true);
      return;
    }
    const { annotation } = entry;
    if (annotation && "callId" in annotation) {
      this.#calls.noteApproval(annotation.callId, annotation.type === "unapproved");
      return;
    }
    this.#closeCalls(annotation?.type === "spawned" ? PARENTS_CALL : OUTCOME_UNKNOWN);
    if (annotation) this.#note(annotation);
    for (const item of entry.items) {
      const json = this.#push(JSON.stringify(item));
      if (entry.section) this.#contexts.set(entry.section, json);
    }
  }

  /** The newest item that was given for a section of the context, as JSON. */
  contextOf(section: string): string | undefined {
    return this.#contexts.get(section);
  }

  /** The given id, unless a provider would refuse it for a further call. */
  unusedCallId(id: string): string {
    return this.#calls.unusedId(id);
  }

  /** The calls that were waiting for approval where the history ends. They have done nothing, so they can be made again. */
  unapprovedCalls(): CallItem[] {
    return this.#calls.unapproved();
  }

  /** The input of the next request. Every call in it has an output, whatever became of the call. */
  input(): readonly string[] {
    this.#closeCalls();
    return this.#items;
  }

  /** The positions of the items that are not the thread's current instructions and surroundings. */
  conversationIndexes(): number[] {
    const contexts = new Set(this.#contexts.values());
    return this.input().flatMap((json, index) => (contexts.has(json) ? [] : [index]));
  }

  /** Entries from which `History.of` makes a copy. `edits` replace items in the copy by position, or remove them. */
  entries(edits?: ReadonlyMap<number, string | null>): string[] {
    const sections = new Map(this.#contexts.entries().map(([section, json]) => [json, section]));
    const entries = [...this.#items, ...this.#calls.outputs()].flatMap((stored, index) => {
      const json = edits?.has(index) ? edits.get(index) : stored;
      if (!json) return [];
      const section = sections.get(json);
      return section
        ? `{"kind":"context","section":${JSON.stringify(section)},"items":[${json}]}`
        : `{"kind":"model","item":${json}}`;
    });
    const { first } = this.effort;
    const annotations: Annotation[] = [
      ...(first ? [{ type: "effort", effort: first } as const] : []),
      ...this.withheld,
    ];
    return [...annotations.map((annotation) => JSON.stringify(annotated(annotation))), ...entries];
  }

  #note(annotation: Annotation): void {
    if (annotation.type === "effort") this.effort.first = annotation.effort;
    else if (annotation.type === "refused") this.refusedLength = this.#items.length;
    else if (annotation.type === "withheld") this.withheld.push(annotation);
    else if (annotation.type === "checked") this.withheld.shift();
  }

  #addItem(item: ModelItem, sameReply: boolean): void {
    if (isOutput(item)) this.#calls.answer(item);
    else if (item.type === "configuration_update") this.#updateEffort(item.reasoning?.effort);
    else {
      if (!sameReply) this.#endCallsFor(item.type === "message" ? item.role : "assistant");
      this.#push(JSON.stringify(isCall(item) ? this.#calls.open(item) : item));
      if (item.type !== "message" || item.role === "assistant") this.#noteAnswer();
    }
  }

  #updateEffort(effort: string | undefined): void {
    if (!effort) return;
    this.#closeCalls();
    // The API refuses two updates in a row.
    if (this.#items.at(-1)?.startsWith(EFFORT_UPDATE)) this.size -= (this.#items.pop() as string).length;
    this.#push(`${EFFORT_UPDATE},"reasoning":${JSON.stringify({ effort })}}`);
    this.effort.updated = effort;
  }

  #addFrom(role: string, json: string): void {
    this.#endCallsFor(role);
    this.#push(json);
    if (role === "assistant") this.#noteAnswer();
  }

  /** The calls are over once somebody else speaks, or the model speaks again after their outputs. */
  #endCallsFor(speaker: string): void {
    if (speaker !== "assistant" || this.#calls.hasOutputs) this.#closeCalls();
  }

  #noteAnswer(): void {
    this.unansweredFrom = this.#items.length;
    this.refusedLength = null;
  }

  #closeCalls(missingOutput: string = OUTCOME_UNKNOWN): void {
    for (const json of this.#calls.close(missingOutput)) this.#push(json);
  }

  #push(json: string): string {
    this.#items.push(json);
    this.size += json.length;
    return json;
  }
}
