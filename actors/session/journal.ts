// Keeps a session's promise that what is acknowledged is committed: each update waits for the changes made before it.
import { HeddleError } from "../../src/protocol/errors.ts";
import type { LogEntry, Pending } from "../../src/protocol/log.ts";
import type { AddressedMail, Changes, RequestChange } from "../../src/store/store.ts";
import { type Deferred, deferred, ignore } from "../../src/support/deferred.ts";
import type { SessionUpdate, StreamPosition } from "./contract.ts";

export interface JournalPorts {
  /** Null when nothing is stored. Returns the new end of the log. */
  commit: ((changes: Changes) => Promise<number>) | null;
  emit(updates: SessionUpdate[]): void;
  /** A commit failed, so the session's memory is ahead of the store and the session must end. */
  fail(error: unknown): void;
}

interface Batch {
  changes: Changes;
  updates: SessionUpdate[];
  saved: Deferred;
}

/** How far a session may run ahead of its slowest client, in characters. */
const CREDIT_WINDOW = 128 * 1024;

export class Journal {
  /** The position of the last committed entry. */
  head = 0;
  #ports: JournalPorts;
  #gathering: Batch | null = null;
  #committing: Batch | null = null;
  #ready: SessionUpdate[] = [];
  #uncredited = 0;
  #credited: Deferred | null = null;

  constructor(ports: JournalPorts) {
    this.#ports = ports;
  }

  record(entry: LogEntry): void {
    this.#changes().entries.push(entry);
  }

  set(fields: Pick<Changes, "settings" | "agentStatus" | "spending">): void {
    Object.assign(this.#changes(), fields);
  }

  changeRequests(change: RequestChange): void {
    const changes = this.#changes();
    changes.requests ??= [];
    changes.requests.push(change);
  }

  queue(pending: Pending): void {
    const changes = this.#changes();
    changes.queued = [...(changes.queued ?? []), pending];
  }

  /** Input that is queued and delivered within one batch, as most is, never reaches the stored inbox. */
  dequeue(pending: Pending): void {
    const changes = this.#changes();
    changes.delivered ??= [];
    // A keyed task's mail must, since the store records the key when it is queued.
    if (changes.queued?.includes(pending) && !("task" in pending))
      changes.queued = changes.queued.filter((other) => other !== pending);
    else changes.delivered.push(pending.id);
  }

  send(addressed: AddressedMail): void {
    const changes = this.#changes();
    changes.sent = [...(changes.sent ?? []), addressed];
  }

  emit(update: SessionUpdate): void {
    this.#outbox().push(update);
  }

  emitLine(method: string, line: string): void {
    const outbox = this.#outbox();
    const last = outbox.at(-1);
    if (last?.type === "lines" && last.method === method) last.text += line;
    else outbox.push({ type: "lines", method, text: line });
    this.#uncredited += line.length;
  }

  /** Reports how far the log reaches at this point in the stream of updates. */
  emitPosition(open: StreamPosition["open"]): void {
    const batch = this.#gathering ?? this.#committing;
    // Within a batch it is counted from the batch's start, which is known only at its commit.
    this.emit({ type: "position", position: { head: batch ? batch.changes.entries.length : this.head, open } });
  }

  /** Resolves once every change so far is committed. */
  saved(): Promise<void> {
    return (this.#gathering ?? this.#committing)?.saved.promise ?? Promise.resolve();
  }

  /** As `saved`, and shows that the session still has the right to write, even if it has nothing to. */
  confirmed(): Promise<void> {
    this.#changes();
    return this.saved();
  }

  backpressure(): Promise<void> | undefined {
    if (this.#uncredited <= CREDIT_WINDOW) return undefined;
    this.#credited ??= deferred();
    return this.#credited.promise;
  }

  credit(characters: number): void {
    this.#uncredited -= characters;
    if (this.#uncredited > CREDIT_WINDOW) return;
    this.#credited?.resolve();
    this.#credited = null;
  }

  /** Emits what is committed and drops the rest. Nothing is stored or emitted after this. */
  close(): void {
    this.#ports.emit(this.#ready.splice(0));
    this.#ports = { commit: null, emit: ignore, fail: ignore };
    this.#credited?.resolve();
    this.#refuse(new HeddleError("internal", "The thread's session ended before this was saved."));
  }

  #refuse(error: unknown): void {
    for (const batch of [this.#committing, this.#gathering]) batch?.saved.reject(error);
  }

  #changes(): Changes {
    if (!this.#ports.commit) return { entries: [] };
    if (!this.#gathering) {
      this.#gathering = { changes: { entries: [] }, updates: [], saved: deferred() };
      if (!this.#committing) setImmediate(() => void this.#commitAll());
    }
    return this.#gathering.changes;
  }

  #outbox(): SessionUpdate[] {
    return (this.#gathering ?? this.#committing)?.updates ?? this.#readyUpdates();
  }

  #readyUpdates(): SessionUpdate[] {
    // Not `queueMicrotask`, which makes an async resource each time.
    if (this.#ready.length === 0) void Promise.resolve().then(() => this.#ports.emit(this.#ready.splice(0)));
    return this.#ready;
  }

  /** One commit is in flight at a time, so a failed one is never followed by one that succeeds. */
  async #commitAll(): Promise<void> {
    while (this.#gathering && this.#ports.commit) {
      const batch = this.#gathering;
      this.#committing = batch;
      this.#gathering = null;
      try {
        this.head = await this.#ports.commit(batch.changes);
      } catch (error) {
        // `#committing` stays, so later changes are never committed and their updates are never emitted.
        this.#refuse(error);
        this.#ports.fail(error);
        return;
      }
      this.#committing = null;
      for (const update of batch.updates) {
        if (update.type === "position") update.position.head += this.head - batch.changes.entries.length;
        this.#readyUpdates().push(update);
      }
      batch.saved.resolve();
    }
  }
}
