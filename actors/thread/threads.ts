// The way to any thread: finding a loaded one, entering a mailbox, and the one path by which threads are loaded.
import { type HeddleError, invalidRequest, noRolloutFound, threadNotFound } from "../../src/protocol/errors.ts";
import { ignore } from "../../src/support/deferred.ts";
import type { Configure, ThreadAccess, ThreadCommands, Threads } from "./contract.ts";
import { forkedHistory, withClaim } from "./creation.ts";
import type { ThreadServices } from "./services.ts";
import type { SpawnRequest, ThreadForkOptions, ThreadOptions } from "./spawn-request.ts";
import { ThreadActor } from "./thread.ts";

export class LocalThreads implements Threads {
  readonly #services: ThreadServices;

  constructor(services: ThreadServices) {
    this.#services = services;
  }

  get(threadId: string): ThreadCommands | undefined {
    const thread = this.#services.registry.entries.get(threadId);
    return thread?.internal ? undefined : thread;
  }

  require(threadId: string): ThreadCommands {
    const thread = this.get(threadId);
    if (!thread) throw this.explain(threadId, threadNotFound(threadId));
    return thread;
  }

  list(): ThreadCommands[] {
    return [...this.#services.registry.entries.values()].filter(({ internal }) => !internal);
  }

  explain(threadId: string, error: HeddleError): HeddleError {
    return this.#services.registry.explain(threadId, error);
  }

  async create(prepare: () => Promise<SpawnRequest>): Promise<ThreadCommands> {
    const { reloads } = this.#services.mcp;
    const request = await prepare();
    const thread = new ThreadActor(this.#services, request, request.mcpReloads ?? reloads);
    await thread.start(request.history.type === "resumed");
    return thread;
  }

  enqueue<Result>(threadId: string, work: (target: ThreadAccess) => Result | Promise<Result>): Promise<Result> {
    return this.#services.mailboxes.run(threadId, () => work(new MailboxAccess(this, this.#services, threadId)));
  }

  enqueueInBackground(threadId: string, work: (target: ThreadAccess) => unknown): void {
    this.#services.mailboxes.runInBackground(threadId, () => work(new MailboxAccess(this, this.#services, threadId)));
  }

  async reloadMcp(): Promise<void> {
    const { mcp, mailboxes } = this.#services;
    await mcp.invalidate();
    for (const thread of this.list()) mailboxes.runInBackground(thread.id, () => thread.refreshMcp());
  }
}

class MailboxAccess implements ThreadAccess {
  readonly id: string;
  readonly #threads: LocalThreads;
  readonly #services: ThreadServices;

  constructor(threads: LocalThreads, services: ThreadServices, id: string) {
    this.id = id;
    this.#threads = threads;
    this.#services = services;
  }

  get loaded(): ThreadCommands | undefined {
    return this.#threads.get(this.id);
  }

  require(): ThreadCommands {
    return this.#threads.require(this.id);
  }

  async resume(
    configure: Configure = (stored) => this.#services.configs.resolve({}, stored),
    options: ThreadOptions = {},
  ): Promise<ThreadCommands> {
    const thread =
      this.loaded ??
      (await withClaim(this.#services, this.id, (claim, placement) =>
        this.#threads.create(async () => {
          const config = await configure(claim.record.settings);
          return { ...options, config, placement, history: { type: "resumed", claim } };
        }),
      ));
    await thread.ensureSession();
    return thread;
  }

  fork(configure: Configure, options: ThreadForkOptions = {}): Promise<ThreadCommands> {
    const { id } = this;
    const { store } = this.#services;
    return this.#threads.create(async () => {
      if (this.loaded?.record.ephemeral) throw invalidRequest(`thread ${id} is ephemeral, so it cannot be forked`);
      // Both are asked at once, but a missing source is the better error. The point is awaited below.
      const point = store.forkPoint(id, options.cut ?? { type: "now" });
      point.catch(ignore);
      const source = await store.read(id);
      if (!source) throw this.#threads.explain(id, noRolloutFound(id));
      if (source.archived) throw invalidRequest(`thread ${id} is archived: unarchive it first`);
      const config = await configure(source.settings);
      return { ...options, config, history: await forkedHistory(store, source, await point, options) };
    });
  }
}
