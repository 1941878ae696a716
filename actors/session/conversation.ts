// The model's side of a session: its history, the input that waits to join it, and what it has cost.
import { setTimeout as sleep } from "node:timers/promises";
import type { Edits } from "../../src/model/conversation/amendments.ts";
import { contextFor } from "../../src/model/conversation/context.ts";
import { History, type HistoryEntry } from "../../src/model/conversation/history.ts";
import { annotated, deliveryOf, type LogEntry, type Mail, type Pending } from "../../src/protocol/log.ts";
import type { ModelItem, TokenCounts, TokenUsage } from "../../src/protocol/model-items.ts";
import type { ThreadConfig } from "../../src/protocol/runtime.ts";
import { NO_TOKENS, type Spending, spendingOf, sum } from "../../src/protocol/usage.ts";
import type { Store } from "../../src/store/store.ts";
import { type Deferred, deferred } from "../../src/support/deferred.ts";
import type { SessionSpec } from "./contract.ts";
import type { Journal } from "./journal.ts";
import type { Transcript } from "./transcript.ts";

interface Owner {
  readonly host: { readonly store: Pick<Store, "modelHistory"> };
  readonly spec: SessionSpec;
  readonly config: ThreadConfig;
  readonly journal: Journal;
  readonly transcript: Transcript;
}

export class Conversation {
  /** Null while it is in the store only. */
  history: History | null;
  usage: TokenUsage | null;
  /** Its own calls only, where `usage` includes those of the thread that it was forked from. */
  spending: Spending;
  readonly inbox: Pending[];
  readonly #session: Owner;
  #additions = 0;
  #loading: Promise<void> | null = null;
  #mailSeen: Set<string> | null;
  #arrival: Deferred | null = null;

  constructor(session: Owner, { history, usage, spending, inbox }: SessionSpec) {
    this.#session = session;
    this.history = history && History.of(history);
    this.usage = usage;
    this.spending = spending;
    this.inbox = inbox;
    this.#mailSeen = inbox.length ? new Set(inbox.map(({ id }) => id)) : null;
  }

  /** For the steps that come after a turn's `Preparing`. */
  get loaded(): History {
    if (!this.history) throw new Error("The history has not been read.");
    return this.history;
  }

  load(): Promise<void> {
    this.#loading ??= this.#read().finally(() => {
      this.#loading = null;
    });
    return this.#loading;
  }

  async #read(): Promise<void> {
    const { journal, host, spec } = this.#session;
    while (!this.history) {
      // What is added during the read would be missing from it, so then it is read again.
      const additions = this.#additions;
      await journal.saved();
      const entries = await host.store.modelHistory(spec.thread.id);
      if (additions === this.#additions) this.history ??= History.of(entries);
    }
  }

  add(turnId: string | null, entry: HistoryEntry): void {
    const { journal, transcript, spec } = this.#session;
    this.#additions++;
    this.history?.add(entry);
    journal.record(entry);
    if (!spec.rawEvents || turnId === null) return;
    for (const item of entry.kind === "model" ? [entry.item] : entry.items)
      transcript.notify("rawResponseItem/completed", { turnId, item });
  }

  addItems(turnId: string | null, items: readonly ModelItem[]): void {
    for (const item of items) this.add(turnId, { kind: "model", item });
  }

  /** Adds log entries, each to the view that it belongs to. */
  record(turnId: string, entries: readonly LogEntry[]): void {
    for (const entry of entries) {
      if (entry.kind === "model" || entry.kind === "context") this.add(turnId, entry);
      else if (entry.kind === "item") this.#session.transcript.complete(turnId, entry.item);
      else this.#session.journal.record(entry);
    }
  }

  /** Tells the model whatever has changed in its surroundings. */
  updateContext(turnId: string): void {
    for (const { section, item, json } of contextFor(this.#session.config, this.#session.spec.thread)) {
      if (this.history?.contextOf(section) !== json) this.add(turnId, { kind: "context", section, items: [item] });
    }
  }

  /** Starts the history afresh, with the context and these items. */
  replace(turnId: string, items: readonly ModelItem[]): void {
    this.#restart(this.loaded.withheld.map(annotated));
    this.updateContext(turnId);
    this.addItems(turnId, items);
  }

  /** The log only grows, so the whole history is written again. That is rare, and forks and reverts need no more. */
  edit(edits: Edits): void {
    this.#restart(this.loaded.entries(edits).map((json) => JSON.parse(json)));
  }

  #restart(entries: readonly HistoryEntry[]): void {
    this.#session.journal.record({ kind: "compacted" });
    this.history = new History();
    for (const entry of entries) this.add(null, entry);
  }

  /** Adds input that is this session's to commit. */
  enqueue(pending: Pending): void {
    this.#session.journal.queue(pending);
    this.#arrive(pending);
  }

  /** Adds mail that its sender has committed. After a crash the same mail may be offered again. */
  receive(mail: Mail): void {
    if (!this.#mailSeen?.has(mail.id)) this.#arrive(mail);
  }

  /** Resolves with true once the inbox holds something, and with false on a timeout or abort. */
  awaitInput(timeoutMs: number, signal: AbortSignal): Promise<boolean> {
    if (this.inbox.length > 0) return Promise.resolve(true);
    this.#arrival ??= deferred();
    const arrival = this.#arrival.promise;
    const over = new AbortController();
    const timeout = sleep(timeoutMs, false, { signal: AbortSignal.any([signal, over.signal]) }).catch(() => false);
    return Promise.race([arrival.then(() => true), timeout]).finally(() => over.abort());
  }

  #arrive(pending: Pending): void {
    if (pending.kind === "mail") this.#mailSeen = (this.#mailSeen ?? new Set<string>()).add(pending.id);
    this.inbox.push(pending);
    this.#arrival?.resolve();
    this.#arrival = null;
  }

  /** Takes the oldest pending input out of the inbox. */
  take(count: number): Pending[] {
    const taken = this.inbox.splice(0, count);
    for (const pending of taken) this.#session.journal.dequeue(pending);
    return taken;
  }

  /** Moves the oldest pending input, which the hooks have let through, into the history. */
  deliver(turnId: string): void {
    for (const pending of this.take(1))
      this.record(turnId, deliveryOf(pending.kind === "input" ? { ...pending, unchecked: false } : pending, turnId));
  }

  /** `last` stands for the size of the history, which after a compaction is not that of the request. */
  count(turnId: string, spent: TokenCounts, last: TokenCounts, modelContextWindow: number, costUsd?: number): void {
    const { journal, transcript } = this.#session;
    this.spending = sum(this.spending, spendingOf(spent, costUsd));
    journal.set({ spending: this.spending });
    this.usage = { total: sum(this.usage?.total ?? NO_TOKENS, spent), last, modelContextWindow };
    journal.record({
      kind: "usage",
      turnId,
      usage: this.usage,
      spent: spent.totalTokens,
      costUsd,
      counts: spent === last ? undefined : spent,
    });
    transcript.notify("thread/tokenUsage/updated", { turnId, tokenUsage: this.usage });
  }
}
