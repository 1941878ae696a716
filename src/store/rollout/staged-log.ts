import { isDeepStrictEqual } from "node:util";
import type { AgentStatus } from "../../protocol/agents.ts";
import type { LogEntry } from "../../protocol/log.ts";
import type { ThreadRecord } from "../../protocol/thread.ts";
import { ignore } from "../../support/deferred.ts";
import type { Lease, Store } from "../store.ts";
import { storedEntries } from "./stored-entries.ts";

const BATCH_ENTRIES = 256;
const BATCH_BYTES = 2 << 20;

export interface LogPosition {
  threadId: string;
  seq: number;
}

/** The log of a thread that is being imported. Nobody can see it until it is published, whole. */
export class StagedLog {
  readonly #store: Store;
  readonly #record: ThreadRecord;
  #base: LogPosition | undefined;
  /** While entries repeat this stored thread's, they are referred to instead of written. */
  #source: { threadId: string; entries: ReturnType<typeof storedEntries> } | undefined;
  #lease: Lease | undefined;
  #batch: LogEntry[] = [];
  #batchBytes = 0;
  /** The last batch is written while the next is read. */
  #writing: Promise<unknown> | undefined;
  /** The position of the newest entry. */
  seq: number;

  /** It begins at `base`, or else shares as much as it has in common with the thread `likeThreadId`. */
  constructor(
    store: Store,
    record: ThreadRecord,
    { base, likeThreadId }: { base?: LogPosition; likeThreadId?: string },
  ) {
    this.#store = store;
    this.#record = record;
    this.#base = base;
    this.seq = base?.seq ?? 0;
    if (!base && likeThreadId) this.#source = { threadId: likeThreadId, entries: storedEntries(store, likeThreadId) };
  }

  async add(entry: LogEntry): Promise<void> {
    const json = JSON.stringify(entry);
    if (this.#source) {
      const { value, done } = await this.#source.entries.next();
      if (!done && isDeepStrictEqual(value.entry, JSON.parse(json))) {
        this.#base = { threadId: this.#source.threadId, seq: value.seq };
        this.seq = value.seq;
        return;
      }
      this.#source = undefined;
    }
    this.seq++;
    this.#batch.push(entry);
    this.#batchBytes += json.length;
    if (this.#batch.length >= BATCH_ENTRIES || this.#batchBytes >= BATCH_BYTES) await this.#send();
  }

  async dropLastTurns(count: number): Promise<void> {
    const { threadId } = await this.#flush();
    for (let dropped = 0; dropped < count; dropped++) {
      const [turn] = (await this.#store.turns(threadId, { limit: 1, itemsView: "notLoaded" })).data;
      if (!turn) return;
      await this.#store.revert(threadId, turn.id);
    }
  }

  /** False if a thread with that id was stored first. */
  async publish(record: ThreadRecord, agentStatus: AgentStatus | undefined): Promise<boolean> {
    return this.#store.publish(await this.#flush(agentStatus), record);
  }

  async discard(): Promise<void> {
    if (this.#lease) await this.#store.delete([this.#lease.threadId]);
  }

  async #flush(agentStatus?: AgentStatus): Promise<Lease> {
    const lease = await this.#send(agentStatus);
    await this.#writing;
    return lease;
  }

  async #send(agentStatus?: AgentStatus): Promise<Lease> {
    this.#source = undefined;
    this.#lease ??= await this.#store.stage(this.#record, this.#base);
    this.#batchBytes = 0;
    await this.#writing;
    this.#writing = this.#store.append(this.#lease, { entries: this.#batch.splice(0), agentStatus });
    // Whoever writes next meets its failure.
    this.#writing.catch(ignore);
    return this.#lease;
  }
}
