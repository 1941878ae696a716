import type { Extension } from "../../actors/manager/extensions.ts";
import type { LiveThread } from "../../actors/manager/live-thread.ts";
import { type ForkOptions, forkThread, resumeThread } from "../../actors/manager/loading.ts";
import type { Manager } from "../../actors/manager/manager.ts";
import type { ThreadOptions } from "../../actors/manager/spawn-request.ts";
import type { BootedWorkers } from "../../workers/boot.ts";
import { checkDynamicTools } from "../protocol/dynamic-tools.ts";
import { invalidRequest } from "../protocol/errors.ts";
import type { SettingsRequest } from "../protocol/settings.ts";
import { rolloutPath } from "../protocol/thread.ts";
import { Server, type ServerOptions } from "./server.ts";
import { ThreadHandle } from "./thread-handle.ts";

export interface ThreadManagerOptions extends Omit<ServerOptions, "extensions"> {
  extensions?: readonly Extension<ThreadHandle>[];
}

export class ThreadManager implements AsyncDisposable {
  /** The same threads over the protocol. */
  readonly server: Server;
  readonly #manager: Manager;
  readonly #handles = new WeakMap<LiveThread, ThreadHandle>();

  constructor({ extensions = [], ...options }: ThreadManagerOptions = {}, booted?: BootedWorkers) {
    this.server = new Server(
      {
        ...options,
        extensions: extensions.map((extension) => ({
          initialData: (...given) => extension.initialData?.(...given) ?? {},
          onStart: (thread) => extension.onStart?.(this.#handleOf(thread)),
          onResume: (thread) => extension.onResume?.(this.#handleOf(thread)),
        })),
      },
      booted,
    );
    this.#manager = this.server.manager;
  }

  start(settings: SettingsRequest = {}, options: ThreadOptions = {}): Promise<ThreadHandle> {
    return this.#load(null, async () => {
      checkDynamicTools(settings.dynamicTools ?? []);
      return this.#manager.create({
        ...options,
        history: { type: "new" },
        config: await this.server.configs.resolve(settings),
      });
    });
  }

  /** A running thread's own handle is returned, unless `path` names another rollout than its own. */
  resume(
    threadId: string,
    settings: SettingsRequest = {},
    options: ThreadOptions & { path?: string } = {},
  ): Promise<ThreadHandle> {
    return this.#load(threadId, () => {
      const running = this.#manager.get(threadId);
      if (running && options.path && options.path !== rolloutPath(this.#manager.home, running.record)) {
        throw invalidRequest(`thread ${threadId} is already running with another rollout path`);
      }
      return resumeThread(this.#manager, threadId, (stored) => this.server.configs.resolve(settings, stored), options);
    });
  }

  fork(threadId: string, settings: SettingsRequest = {}, options: ForkOptions = {}): Promise<ThreadHandle> {
    return this.#load(threadId, () =>
      forkThread(this.#manager, threadId, (stored) => this.server.configs.resolve(settings, stored), options),
    );
  }

  get(threadId: string): ThreadHandle | undefined {
    const thread = this.#manager.get(threadId);
    return thread && this.#handleOf(thread);
  }

  list(): ThreadHandle[] {
    return [...this.#manager.threads.keys()].flatMap((id) => this.get(id) ?? []);
  }

  shutdown(): Promise<void> {
    return this.server.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.shutdown();
  }

  async #load(queue: string | null, load: () => Promise<LiveThread>): Promise<ThreadHandle> {
    return this.#handleOf(await this.#manager.track(() => (queue ? this.#manager.queue.run(queue, load) : load())));
  }

  #handleOf(thread: LiveThread): ThreadHandle {
    const handle = this.#handles.get(thread) ?? new ThreadHandle(this.#manager, thread);
    this.#handles.set(thread, handle);
    return handle;
  }
}
