// An embedder's part in the life of each thread. Heddle's own internal sessions get none of it.
import { logError } from "../../src/support/log.ts";
import { keepLoaded } from "../clients/client.ts";
import type { LoadedThread } from "./contract.ts";

export interface Extension<Thread> {
  /** Runs before the session is created, and adds to the thread's `data`. If it throws, the start fails. */
  initialData?(threadId: string, cwd: string): Record<string, unknown> | Promise<Record<string, unknown>>;
  /** Runs when a new thread, fork or subagent has been published and committed. If it throws, the thread stands. */
  onStart?(thread: Thread): void | Promise<void>;
  /** The same, when a stored thread has been loaded. Requests about the thread do not wait for it. */
  onResume?(thread: Thread): void | Promise<void>;
}

export class Extensions {
  readonly #extensions: readonly Extension<LoadedThread>[];

  constructor(extensions: readonly Extension<LoadedThread>[]) {
    this.#extensions = extensions;
  }

  async initialData(thread: LoadedThread, given?: Record<string, unknown>): Promise<Record<string, unknown>> {
    const data = {};
    for (const extension of this.#of(thread))
      Object.assign(data, await extension.initialData?.(thread.id, thread.config.settings.cwd));
    return Object.assign(data, given);
  }

  /** Never rejects. The thread stays loaded meanwhile. */
  async announce(hook: "onStart" | "onResume", thread: LoadedThread): Promise<void> {
    for (const extension of this.#of(thread)) {
      const release = keepLoaded(thread);
      try {
        await extension[hook]?.(thread);
      } catch (error) {
        logError(`An extension failed for thread ${thread.id}`, error);
      } finally {
        release();
      }
    }
  }

  #of(thread: LoadedThread): readonly Extension<LoadedThread>[] {
    return thread.internal ? [] : this.#extensions;
  }
}
