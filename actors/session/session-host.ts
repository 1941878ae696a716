// What the sessions of one worker share, and the budgets that they share it under.

import type { Executor } from "../../src/environment/environment.ts";
import { recoverLeftovers } from "../../src/environment/local/files/leftovers.ts";
import type { Launcher } from "../../src/environment/local/process/launcher.ts";
import type { ModelProfiles, StreamModel } from "../../src/model/types.ts";
import type { ServerConfig } from "../../src/protocol/runtime.ts";
import type { ThreadIdentity } from "../../src/protocol/thread.ts";
import type { Store } from "../../src/store/store.ts";
import { logIfBug } from "../../src/support/log.ts";
import type { SessionCommands } from "./contract.ts";
import { MemoryBudget } from "./memory-budget.ts";

/** What an ephemeral thread takes besides its history, in this worker and on the main thread. */
const THREAD_BYTES = 12 * 1024;

/** A session, as its worker's memory budgets see it. */
export interface MemoryHolder {
  readonly isStored: boolean;
  /** Drops its history if that is stored, and otherwise offers to be closed. */
  freeMemory(): void;
}

export class SessionHost {
  readonly home: string;
  readonly store: Store;
  readonly streamModel: StreamModel;
  readonly modelProfiles: ModelProfiles;
  readonly sessions = new Map<number, SessionCommands>();
  readonly #stored: MemoryBudget<MemoryHolder>;
  readonly #ephemeral: MemoryBudget<MemoryHolder>;
  #launcher: Promise<Launcher> | undefined;
  #readingAhead: Promise<void> | undefined;

  constructor({
    home,
    store,
    streamModel,
    modelProfiles,
    memory,
  }: Pick<SessionHost, "home" | "store" | "streamModel" | "modelProfiles"> & { memory: ServerConfig["memory"] }) {
    this.streamModel = streamModel;
    this.modelProfiles = modelProfiles;
    this.home = home;
    this.store = store;
    this.#stored = new MemoryBudget(memory.historyBytes, (session) => session.freeMemory());
    this.#ephemeral = new MemoryBudget(memory.ephemeralBytes, (session) => session.freeMemory());
    recoverLeftovers(home);
  }

  launcher(): Promise<Launcher> {
    this.#launcher ??= import("../../src/environment/local/process/launcher.ts").then(({ Launcher }) => new Launcher());
    return this.#launcher;
  }

  async openExecutor(thread: ThreadIdentity): Promise<Executor> {
    const { LocalExecutor } = await import("../../src/environment/local/local-executor.ts");
    return new LocalExecutor(await this.launcher(), this.home, thread);
  }

  /** One history at a time, so that resuming a thousand threads does not read them all. A turn reads what it lacks. */
  readAhead(read: () => Promise<void>): void {
    const done = (): void => {
      this.#readingAhead = undefined;
    };
    this.#readingAhead ??= read().catch(logIfBug).then(done);
  }

  /** An idle session's history counts against a budget. Null is for a session that is busy or has ended. */
  account(session: MemoryHolder, historyBytes: number | null): void {
    if (session.isStored) this.#stored.set(session, historyBytes ?? 0);
    else this.#ephemeral.set(session, historyBytes === null ? 0 : historyBytes + THREAD_BYTES);
  }

  async close(): Promise<void> {
    await (await this.#launcher)?.close();
  }
}
