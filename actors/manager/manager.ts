// The manager actor: the only writer of the registry of loaded threads, and the one that shuts the server down.
import { LRUCache } from "lru-cache";
import { type Actor, createActor, waitFor } from "xstate";
import { managerMachine } from "../../machines/manager.ts";
import { alreadyRunning, HeddleError, shuttingDown } from "../../src/protocol/errors.ts";
import { logError } from "../../src/support/log.ts";
import { observed, Timeline } from "../session/timeline.ts";
import type { ThreadCommands } from "../thread/contract.ts";
import type { Registry } from "../thread/services.ts";

const REMEMBERED_LOSSES = 100_000;

export class Manager implements Registry {
  readonly #entries = new Map<string, ThreadCommands>();
  readonly entries: ReadonlyMap<string, ThreadCommands> = this.#entries;
  readonly timeline = new Timeline();
  readonly actor: Actor<typeof managerMachine>;
  readonly #tasks = new Set<Promise<unknown>>();
  /** Why each of the latest ephemeral threads to go is gone. With `maxSize`, the cache allocates nothing up front. */
  readonly #losses = new LRUCache<string, string>({ maxSize: REMEMBERED_LOSSES, sizeCalculation: () => 1 });

  /** `release` closes the workers and the store, once no session needs them. */
  constructor(release: () => Promise<void>) {
    const machine = observed(managerMachine, ({ value }, event) => this.timeline.note(value, event), "events");
    this.actor = createActor(machine, {
      input: {
        unpublish: (threadId) => void this.#entries.delete(threadId),
        drain: async () => void (await Promise.allSettled(this.#tasks)),
        closeSessions: async () => void (await Promise.all(this.#entries.values().map((thread) => thread.stop()))),
        release: () => {
          for (const thread of this.#entries.values()) this.unpublish(thread);
          return release();
        },
        reportBug: (error) => logError("Shutting down", error),
      },
    }).start();
    this.timeline.note(this.actor.getSnapshot().value, "xstate.init");
  }

  /** Whether it takes new requests. */
  get isServing(): boolean {
    return this.actor.getSnapshot().matches({ Open: "Serving" });
  }

  /** Whether it still publishes threads, as it does for the requests that a shutdown waits for. */
  get isOpen(): boolean {
    return this.actor.getSnapshot().matches("Open");
  }

  publish(thread: ThreadCommands): Promise<void> {
    return new Promise((resolve, reject) => {
      const candidate = {
        isVacant: () => !this.#entries.has(thread.id),
        publish: () => {
          this.#entries.set(thread.id, thread);
          resolve();
        },
        refuse: (reason: string) => reject(reason === "duplicate" ? alreadyRunning(thread.id) : shuttingDown()),
      };
      this.actor.send({ type: "session.configured", candidate });
    });
  }

  unpublish(thread: ThreadCommands, because?: string): void {
    if (this.#entries.get(thread.id) !== thread) return;
    if (because) this.#losses.set(thread.id, because);
    this.actor.send({ type: "thread.gone", threadId: thread.id });
  }

  explain(threadId: string, error: HeddleError): HeddleError {
    const because = this.#losses.get(threadId);
    return because ? new HeddleError(error.code, `${error.message}: ${because}`) : error;
  }

  /** Runs work that a shutdown waits for. Once a shutdown has begun, there is no new work. */
  async track<Result>(work: () => Promise<Result>): Promise<Result> {
    if (!this.isServing) throw shuttingDown();
    const task = work();
    this.#tasks.add(task);
    try {
      return await task;
    } finally {
      this.#tasks.delete(task);
    }
  }

  async shutdown(): Promise<void> {
    this.actor.send({ type: "shutdown" });
    await waitFor(this.actor, (snapshot) => snapshot.matches("Stopped"));
  }
}
