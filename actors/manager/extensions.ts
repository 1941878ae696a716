// An embedder's part in the life of each thread. Heddle's own internal sessions get none of it.
import { logError } from "../../src/support/log.ts";
import type { LiveThread } from "./live-thread.ts";

export interface Extension<Thread> {
  /** Runs before the session is created, and adds to the thread's `data`. If it throws, the start fails. */
  initialData?(threadId: string, cwd: string): Record<string, unknown> | Promise<Record<string, unknown>>;
  /** Runs when a new thread, fork or subagent has been published and committed. If it throws, the thread stands. */
  onStart?(thread: Thread): void | Promise<void>;
  /** The same, when a stored thread has been loaded. */
  onResume?(thread: Thread): void | Promise<void>;
}

export class Extensions {
  readonly #extensions: readonly Extension<LiveThread>[];

  constructor(extensions: readonly Extension<LiveThread>[]) {
    this.#extensions = extensions;
  }

  async initialData(thread: LiveThread, given: Record<string, unknown> | undefined): Promise<Record<string, unknown>> {
    const data = {};
    for (const extension of this.#of(thread))
      Object.assign(data, await extension.initialData?.(thread.id, thread.config.settings.cwd));
    return Object.assign(data, given);
  }

  async loaded(thread: LiveThread, resumed: boolean): Promise<void> {
    for (const extension of this.#of(thread)) {
      try {
        await (resumed ? extension.onResume?.(thread) : extension.onStart?.(thread));
      } catch (error) {
        logError(`An extension failed for thread ${thread.id}`, error);
      }
    }
  }

  #of(thread: LiveThread): readonly Extension<LiveThread>[] {
    return thread.options.internal ? [] : this.#extensions;
  }
}
