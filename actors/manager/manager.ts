// The manager actor: it owns the registry of loaded threads, and is the only one to write it.

import { LRUCache } from "lru-cache";
import { type Actor, createActor, waitFor } from "xstate";
import { managerMachine } from "../../machines/manager.ts";
import type { ConfigLoader } from "../../src/config/config-loader.ts";
import type { Launcher } from "../../src/environment/local/process/launcher.ts";
import { alreadyRunning, HeddleError, shuttingDown, threadNotFound } from "../../src/protocol/errors.ts";
import type { ThreadStatus } from "../../src/protocol/thread.ts";
import type { Store } from "../../src/store/store.ts";
import { logError } from "../../src/support/log.ts";
import { uuid } from "../../src/support/uuid.ts";
import type { Tracing } from "../../src/tracing/span.ts";
import { Agents } from "../agents/agents.ts";
import type { SessionPool } from "../session/contract.ts";
import { observed, Timeline } from "../session/timeline.ts";
import { Clients } from "./clients.ts";
import { createThread } from "./creation.ts";
import { EndedSessions } from "./ended-sessions.ts";
import { type Extension, Extensions } from "./extensions.ts";
import { type LiveThread, NOT_LOADED } from "./live-thread.ts";
import { loadThread } from "./loading.ts";
import { McpServices } from "./mcp-services.ts";
import type { SessionLink } from "./session-link.ts";
import type { Defaults, SpawnRequest } from "./spawn-request.ts";
import { retire } from "./supervision.ts";
import { ThreadQueue } from "./thread-queue.ts";

export interface ManagerParts extends Partial<Defaults> {
  home: string;
  store: Store;
  pool: SessionPool;
  configs: Pick<ConfigLoader, "resolve" | "mcpServers">;
  extensions?: readonly Extension<LiveThread>[];
  tracing?: Tracing;
}

export interface UnloadOptions {
  onlyIfIdle?: boolean;
  /** Whether clients are sent `thread/closed`. */
  closes?: boolean;
  /** What to tell whoever uses the thread later. */
  because?: string;
}

const REMEMBERED_LOSSES = 100_000;

export class Manager {
  readonly home: string;
  readonly store: Store;
  readonly pool: SessionPool;
  readonly configs: ManagerParts["configs"];
  readonly defaults: Defaults;
  readonly extensions: Extensions;
  readonly tracing: Tracing | undefined;
  readonly actor: Actor<typeof managerMachine>;
  readonly #registry = new Map<string, LiveThread>();
  readonly threads: ReadonlyMap<string, LiveThread> = this.#registry;
  readonly clients = new Clients(this.threads);
  readonly queue = new ThreadQueue();
  readonly mcp = new McpServices(this);
  readonly agents = new Agents(this);
  readonly timeline = new Timeline();
  readonly ended = new EndedSessions();
  /** Since the server started. */
  readonly totals = { turns: 0, tokens: 0 };
  readonly #tasks = new Set<Promise<unknown>>();
  readonly #losses = new LRUCache<string, string>({ maxSize: REMEMBERED_LOSSES, sizeCalculation: () => 1 });
  #launcher: Promise<Launcher> | undefined;

  constructor(parts: ManagerParts) {
    const { newId = uuid, now = Date.now, source = "vscode", serviceNames = [] } = parts;
    this.home = parts.home;
    this.store = parts.store;
    this.pool = parts.pool;
    this.configs = parts.configs;
    this.defaults = { newId, now, source, serviceNames };
    this.tracing = parts.tracing;
    this.extensions = new Extensions(parts.extensions ?? []);
    const machine = observed(managerMachine, ({ value }, event) => this.timeline.note(value, event), "events");
    this.actor = createActor(machine, {
      input: {
        unpublish: (threadId) => void this.#registry.delete(threadId),
        drain: () => this.#drain(),
        closeSessions: () => this.#closeSessions(),
        release: () => this.#release(),
      },
    }).start();
    this.timeline.note(this.actor.getSnapshot().value, "xstate.init");
  }

  get isServing(): boolean {
    return this.actor.getSnapshot().matches({ Open: "Serving" });
  }

  /** A loaded thread that clients may know of. */
  get(threadId: string): LiveThread | undefined {
    const thread = this.#registry.get(threadId);
    return thread?.options.internal ? undefined : thread;
  }

  require(threadId: string): LiveThread {
    const thread = this.get(threadId);
    if (!thread) throw this.explained(threadId, threadNotFound(threadId));
    return thread;
  }

  /** Adds to an error about a missing thread why it is gone, if that is known. */
  explained(threadId: string, error: HeddleError): HeddleError {
    const because = this.#losses.get(threadId);
    return because ? new HeddleError(error.code, `${error.message}: ${because}`) : error;
  }

  create(request: SpawnRequest): Promise<LiveThread> {
    return createThread(this, request);
  }

  /** The thread's session, or a new one if it has lost its own. Call it in the thread's queue. */
  async sessionOf(thread: LiveThread): Promise<SessionLink> {
    await thread.session?.registered;
    if (thread.session?.failure !== undefined) await retire(thread.session);
    if (!thread.session && !thread.record.ephemeral)
      await loadThread(this, thread.id, async () => thread.config, { revives: thread });
    if (!thread.session)
      throw new HeddleError("worker_lost", `thread ${thread.id} was ephemeral, and was lost with its session`);
    return thread.session;
  }

  publish(link: SessionLink): Promise<void> {
    const { thread } = link;
    return new Promise((resolve, reject) => {
      const candidate = {
        isVacant: () => (this.#registry.get(thread.id) ?? thread) === thread && thread.session === null,
        publish: () => {
          this.#registry.set(thread.id, thread);
          thread.session = link;
          resolve();
        },
        refuse: (reason: string) => reject(reason === "duplicate" ? alreadyRunning(thread.id) : shuttingDown()),
      };
      this.actor.send({ type: "session.configured", candidate });
    });
  }

  /** Takes back a publication whose commit failed. A thread that was being revived waits for its next use. */
  withdraw({ thread }: SessionLink): void {
    thread.session = null;
    if (thread.subscribers.size === 0) this.actor.send({ type: "thread.gone", threadId: thread.id });
  }

  setStatus(thread: LiveThread, status: ThreadStatus): void {
    thread.status = status;
    if (!thread.options.internal) this.clients.broadcast("thread/status/changed", { threadId: thread.id, status });
  }

  /** Ends the thread's session, if it has one. Call it in the thread's queue. False if the session stays, being busy. */
  async endSession({ session }: LiveThread, onlyIfIdle = false): Promise<boolean> {
    if (!session) return true;
    await session.registered;
    if (!(await session.stop(onlyIfIdle))) return false;
    await retire(session);
    return true;
  }

  /** Call it in the thread's queue. */
  async unload(thread: LiveThread, { onlyIfIdle, closes, because }: UnloadOptions = {}): Promise<boolean> {
    if (!(await this.endSession(thread, onlyIfIdle)) || this.#registry.get(thread.id) !== thread) return false;
    if (thread.record.ephemeral) await this.agents.dropEphemeralBelow(thread, because);
    if (because) this.#losses.set(thread.id, because);
    this.actor.send({ type: "thread.gone", threadId: thread.id });
    for (const client of thread.subscribers) this.clients.unsubscribe(client, thread);
    this.agents.trees.dropIfUnused(thread.record.sessionId);
    this.setStatus(thread, NOT_LOADED);
    if (closes && !thread.options.internal) this.clients.broadcast("thread/closed", { threadId: thread.id });
    return true;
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

  /** Queues work on a thread that nobody is waiting for. */
  inBackground(threadId: string, work: () => Promise<unknown>): void {
    this.queue
      .run(threadId, work)
      .catch((error: unknown) => this.isServing && logError(`Work on thread ${threadId} failed`, error));
  }

  launcher(): Promise<Launcher> {
    this.#launcher ??= import("../../src/environment/local/process/launcher.ts").then(({ Launcher }) => new Launcher());
    return this.#launcher;
  }

  async shutdown(): Promise<void> {
    this.actor.send({ type: "shutdown" });
    await waitFor(this.actor, (snapshot) => snapshot.matches("Stopped"));
  }

  async #drain(): Promise<void> {
    await Promise.allSettled(this.#tasks);
  }

  /** No lease is given back one by one: all of them lapse with the process's lock. */
  async #closeSessions(): Promise<void> {
    await Promise.all(Array.from(this.#registry.values(), ({ session }) => session?.stop(false)));
  }

  async #release(): Promise<void> {
    for (const threadId of [...this.#registry.keys()]) this.actor.send({ type: "thread.gone", threadId });
    await Promise.allSettled([this.pool.close(), this.mcp.close()]);
    await Promise.allSettled([
      this.store.close(),
      this.tracing?.close(),
      this.#launcher?.then((launcher) => launcher.close()),
    ]);
  }
}
