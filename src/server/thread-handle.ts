import type { Client } from "../../actors/manager/clients.ts";
import type { LiveThread } from "../../actors/manager/live-thread.ts";
import type { Manager } from "../../actors/manager/manager.ts";
import type { Turn } from "../protocol/items.ts";
import type { ThreadSettings } from "../protocol/settings.ts";
import type { ThreadStatus } from "../protocol/thread.ts";
import { deferred, ignore } from "../support/deferred.ts";

/** A loaded thread. There is one handle for each, for as long as it stays loaded. */
export class ThreadHandle {
  readonly id: string;
  readonly #manager: Manager;
  readonly #thread: LiveThread;

  constructor(manager: Manager, thread: LiveThread) {
    this.id = thread.id;
    this.#manager = manager;
    this.#thread = thread;
    // A handle counts as a watcher, so its thread stays loaded until it is shut down.
    if (!thread.record.agent) manager.clients.subscribe({ send: ignore, drained: () => undefined }, thread);
  }

  get status(): ThreadStatus {
    return this.#thread.status;
  }

  get settings(): ThreadSettings {
    return this.#thread.config.settings;
  }

  /** What the start and the extensions gave it. */
  get data(): Readonly<Record<string, unknown>> {
    return this.#thread.data;
  }

  /** Calls `listener` with the thread's notifications until the returned function is called. */
  listen(listener: (notification: { method: string; params: Record<string, unknown> }) => void): () => void {
    const { clients } = this.#manager;
    const client: Client = {
      send(_, lines) {
        for (const line of lines.trimEnd().split("\n")) {
          const { id, ...notification } = JSON.parse(line);
          if (id === undefined) queueMicrotask(() => listener(notification));
          else clients.answer(client, id, { error: "A ThreadHandle answers no requests." });
        }
      },
      drained: () => undefined,
    };
    clients.subscribe(client, this.#thread);
    return () => void clients.unsubscribe(client, this.#thread);
  }

  /** Starts a turn, or joins the running one, and resolves at its end. */
  async run(text: string): Promise<Turn> {
    const manager = this.#manager;
    const ended = deferred<Turn>();
    const started = manager.track(() =>
      manager.queue.run(this.id, async () => {
        const { commands } = await manager.sessionOf(manager.require(this.id));
        return commands.call(
          "startTurn",
          { input: [{ type: "text", text, text_elements: [] }], clientId: null },
          null,
          null,
        );
      }),
    );
    const stop = this.listen(({ method, params }) => {
      const turn = params.turn as Turn;
      if (method === "turn/completed") started.then(({ id }) => id === turn.id && ended.resolve(turn), ended.reject);
    });
    return started.then(() => ended.promise).finally(stop);
  }

  async interrupt(): Promise<void> {
    await this.#manager.queue.run(this.id, async () => this.#thread.session?.commands.call("interrupt", null));
  }

  /** Unloads the thread. A stored one can be resumed. */
  async shutdown(): Promise<void> {
    await this.#manager.queue.run(this.id, () => this.#manager.unload(this.#thread, { closes: true }));
  }
}
