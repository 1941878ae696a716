// What the sessions of one worker share, and the budgets that they share it under.

import type { Executor } from "../../src/environment/environment.ts";
import { recoverLeftovers } from "../../src/environment/local/files/leftovers.ts";
import type { Launcher } from "../../src/environment/local/process/launcher.ts";
import type { StreamModel } from "../../src/model/types.ts";
import type { ServerConfig } from "../../src/protocol/runtime.ts";
import type { ThreadIdentity } from "../../src/protocol/thread.ts";
import type { Store } from "../../src/store/store.ts";
import type { Commands } from "./commands.ts";
import { MemoryBudget } from "./memory-budget.ts";
import type { Session } from "./session.ts";

/** What an ephemeral thread takes besides its history, in this worker and on the main thread. */
const THREAD_BYTES = 12 * 1024;

export class SessionHost {
  readonly home: string;
  readonly store: Store;
  readonly streamModel: StreamModel;
  readonly sessions = new Map<number, Commands>();
  readonly #stored: MemoryBudget<Session>;
  readonly #ephemeral: MemoryBudget<Session>;
  #launcher: Promise<Launcher> | undefined;
  #readingAhead: Promise<void> | undefined;

  constructor({
    home,
    store,
    streamModel,
    memory,
  }: Pick<SessionHost, "home" | "store" | "streamModel"> & { memory: ServerConfig["memory"] }) {
    this.streamModel = streamModel;
    this.home = home;
    this.store = store;
    this.#stored = new MemoryBudget(memory.historyBytes, (session) => session.send({ type: "hibernate" }));
    this.#ephemeral = new MemoryBudget(memory.ephemeralBytes, (session) => session.offerEviction());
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
    this.#readingAhead ??= read().then(done, done);
  }

  /** An idle session's history counts against a budget; a busy or ended one's does not. */
  account(session: Session, idle: boolean): void {
    const size = session.conversation.history?.size ?? 0;
    if (session.spec.lease) this.#stored.set(session, idle ? size : 0);
    else this.#ephemeral.set(session, idle ? size + THREAD_BYTES : 0);
  }

  async close(): Promise<void> {
    await (await this.#launcher)?.close();
  }
}
