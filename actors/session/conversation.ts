// The model's side of a session: its history, the input that waits to join it, and what it has cost.
import { setTimeout as sleep } from "node:timers/promises";
import { contextFor } from "../../src/model/conversation/context.ts";
import { History, type HistoryEntry } from "../../src/model/conversation/history.ts";
import type { Mail, Pending } from "../../src/protocol/log.ts";
import type { ModelItem, TokenCounts, TokenUsage } from "../../src/protocol/model-items.ts";
import { type Deferred, deferred } from "../../src/support/deferred.ts";
import type { Session } from "./session.ts";

export const NO_TOKENS: TokenCounts = {
  totalTokens: 0,
  inputTokens: 0,
  cachedInputTokens: 0,
  cacheWriteInputTokens: 0,
  outputTokens: 0,
  reasoningOutputTokens: 0,
};

function sum(left: TokenCounts, right: TokenCounts): TokenCounts {
  const total = { ...left };
  for (const name of Object.keys(NO_TOKENS) as (keyof TokenCounts)[]) total[name] += right[name];
  return total;
}

export class Conversation {
  /** Null while it is in the store only. */
  history: History | null;
  usage: TokenUsage | null;
  tokens: number;
  readonly inbox: Pending[];
  readonly #session: Session;
  #additions = 0;
  #loading: Promise<void> | null = null;
  #mailSeen: Set<string> | null;
  #arrival: Deferred | null = null;

  constructor(session: Session, { history, usage, tokens, inbox }: Session["spec"]) {
    this.#session = session;
    this.history = history && History.of(history);
    this.usage = usage;
    this.tokens = tokens;
    this.inbox = inbox;
    this.#mailSeen = inbox.length ? new Set(inbox.map(({ id }) => id)) : null;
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

  /** Tells the model whatever has changed in its surroundings. */
  updateContext(turnId: string): void {
    for (const { section, item, json } of contextFor(this.#session.config, this.#session.spec.thread)) {
      if (this.history?.contextOf(section) !== json) this.add(turnId, { kind: "context", section, items: [item] });
    }
  }

  replace(turnId: string, items: readonly ModelItem[]): void {
    this.#session.journal.record({ kind: "compacted" });
    this.history = new History();
    this.updateContext(turnId);
    this.addItems(turnId, items);
  }

  /** Adds input that is this session's to commit. */
  post(pending: Pending): void {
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
  take(): Pending | undefined {
    const pending = this.inbox.shift();
    if (pending) this.#session.journal.dequeue(pending);
    return pending;
  }

  /** Moves the oldest pending input into the history. */
  deliver(turnId: string): void {
    const pending = this.take();
    if (pending?.kind === "input") this.#session.transcript.complete(turnId, pending.item);
    this.addItems(turnId, pending?.modelItems ?? []);
  }

  /** `last` stands for the size of the history, which after a compaction is not that of the request. */
  count(turnId: string, spent: TokenCounts, last: TokenCounts = spent): void {
    const { journal, transcript, config } = this.#session;
    this.tokens += spent.totalTokens;
    this.usage = {
      total: sum(this.usage?.total ?? NO_TOKENS, spent),
      last,
      modelContextWindow: config.runtime.contextWindow,
    };
    journal.record({ kind: "usage", turnId, usage: this.usage, spent: spent.totalTokens });
    transcript.notify("thread/tokenUsage/updated", { turnId, tokenUsage: this.usage });
  }
}
