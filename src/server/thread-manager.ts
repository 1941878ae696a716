// A server's threads as objects. It takes the same paths as the protocol's methods, and adds only handles.
import { keepLoaded } from "../../actors/clients/client.ts";
import type { Configure, LoadedThread } from "../../actors/thread/contract.ts";
import type { Extension } from "../../actors/thread/extensions.ts";
import type { ThreadForkOptions, ThreadOptions } from "../../actors/thread/spawn-request.ts";
import type { BootedWorkers } from "../../workers/boot.ts";
import { RpcClient } from "../client/rpc-client.ts";
import { invalidRequest } from "../protocol/errors.ts";
import type { SettingsRequest } from "../protocol/settings.ts";
import { rolloutPath } from "../protocol/thread.ts";
import { checkSettings } from "./loading.ts";
import { Server, type ServerOptions } from "./server.ts";
import { type HandleParts, ThreadHandle } from "./thread-handle.ts";

export interface ThreadManagerOptions extends Omit<ServerOptions, "extensions"> {
  extensions?: readonly Extension<ThreadHandle>[];
}

function handlePartsOf(server: Server): HandleParts {
  const rpc = new RpcClient((line) => connection.receive(line));
  // It watches no thread and hears no broadcast, so all that it is sent is replies, one at a time.
  const transport = { write: (line: string) => rpc.receive(line), drained: () => undefined };
  const connection = server.connectWith(transport, { hearsBroadcasts: false });
  connection.initialize({ name: "heddle", experimentalApi: true, optedOut: new Set(), declined: new Set() });
  return { rpc, threads: server.services.threads, requests: server.services.clients.requests };
}

export class ThreadManager implements AsyncDisposable {
  /** The same threads over the protocol. */
  readonly server: Server;
  readonly #handleParts: HandleParts;
  readonly #handles = new WeakMap<LoadedThread, ThreadHandle>();
  /** The threads that this object has started, resumed or forked. They stay loaded until they are shut down. */
  readonly #kept = new WeakSet<LoadedThread>();

  constructor({ extensions = [], ...options }: ThreadManagerOptions = {}, booted?: BootedWorkers) {
    const withHandles = extensions.map(
      (extension): Extension<LoadedThread> => ({
        initialData: (...given) => extension.initialData?.(...given) ?? {},
        onStart: (thread) => extension.onStart?.(this.#handleOf(thread)),
        onResume: (thread) => extension.onResume?.(this.#handleOf(thread)),
      }),
    );
    this.server = new Server({ ...options, extensions: withHandles }, booted);
    this.#handleParts = handlePartsOf(this.server);
  }

  start(settings: SettingsRequest = {}, options: ThreadOptions = {}): Promise<ThreadHandle> {
    const { threads } = this.server.services;
    return this.#load(settings, (configure) =>
      threads.create(async () => ({ ...options, history: { type: "new" }, config: await configure() })),
    );
  }

  /** A running thread's own handle is returned, unless `path` names another rollout than its own. */
  resume(
    threadId: string,
    settings: SettingsRequest = {},
    options: ThreadOptions & { path?: string } = {},
  ): Promise<ThreadHandle> {
    const { threads, home } = this.server.services;
    return this.#load(settings, (configure) =>
      threads.enqueue(threadId, (target) => {
        if (target.loaded && options.path && options.path !== rolloutPath(home, target.loaded.record))
          throw invalidRequest(`thread ${threadId} is already running with another rollout path`);
        return target.resume(configure, options);
      }),
    );
  }

  fork(threadId: string, settings: SettingsRequest = {}, options: ThreadForkOptions = {}): Promise<ThreadHandle> {
    const { threads } = this.server.services;
    return this.#load(settings, (configure) => threads.enqueue(threadId, (target) => target.fork(configure, options)));
  }

  get(threadId: string): ThreadHandle | undefined {
    const thread = this.server.services.threads.get(threadId);
    return thread && this.#handleOf(thread);
  }

  list(): ThreadHandle[] {
    return this.server.services.threads.list().map((thread) => this.#handleOf(thread));
  }

  shutdown(): Promise<void> {
    return this.server.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.shutdown();
  }

  async #load(settings: SettingsRequest, load: (configure: Configure) => Promise<LoadedThread>): Promise<ThreadHandle> {
    checkSettings(settings);
    const thread = await this.server.track(() => load((stored) => this.server.configs.resolve(settings, stored)));
    if (!this.#kept.has(thread)) keepLoaded(thread);
    this.#kept.add(thread);
    await thread.announced;
    return this.#handleOf(thread);
  }

  #handleOf(thread: LoadedThread): ThreadHandle {
    return this.#handles.getOrInsertComputed(thread, () => new ThreadHandle(this.#handleParts, thread));
  }
}
