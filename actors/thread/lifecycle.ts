// The effects of the thread's chart: how a thread gets a session, loses it, and is unloaded.
import type { ThreadFacts } from "../../machines/thread.ts";
import { messageOf } from "../../src/protocol/errors.ts";
import type { Turn } from "../../src/protocol/items.ts";
import { NOT_LOADED, type ThreadRecord, type ThreadStatus } from "../../src/protocol/thread.ts";
import { logError } from "../../src/support/log.ts";
import { traced } from "../../src/tracing/span.ts";
import type { SessionSpec } from "../session/contract.ts";
import { ChartRunner, type ThreadEffects } from "./chart-runner.ts";
import type { ThreadCommands, UnloadOptions } from "./contract.ts";
import { commitRecord, specOf, withClaim } from "./creation.ts";
import { closeLostTurn } from "./recovery.ts";
import type { RelayTarget } from "./relay.ts";
import type { ThreadServices } from "./services.ts";
import { SessionLink } from "./session-link.ts";
import { normalise, type SpawnRequest } from "./spawn-request.ts";

/** The thread, with the writes that the steps of its life ask of it. */
export interface Owner extends ThreadCommands, RelayTarget {
  data: ThreadCommands["data"];
  setStatus(status: ThreadStatus): void;
  noteSessionStart(record: ThreadRecord, spec: SessionSpec): void;
  /** `lostTurn` is the turn that the session left open, as it has now ended. */
  noteSessionEnd(lostTurn: Turn | null): void;
}

/** A session on its way to being registered. */
interface PendingSession {
  request: SpawnRequest;
  record: ThreadRecord;
  spec: SessionSpec;
  link: SessionLink;
}

const EXPIRED: UnloadOptions = {
  onlyIfIdle: true,
  closes: true,
  because: "it was ephemeral, and was dropped when it had been idle with no subscriber for thread_unload_delay_secs",
};
const EVICTED: UnloadOptions = {
  ...EXPIRED,
  because:
    "it was ephemeral, and was dropped as the least recently used when such threads filled heddle.ephemeral_memory_mb",
};

export class Lifecycle implements ThreadEffects {
  readonly chart = new ChartRunner(this);
  /** The registered session. */
  link: SessionLink | null = null;
  /** Why the newest session could not start, or was lost. */
  failure: unknown;
  readonly #services: ThreadServices;
  readonly #thread: Owner;
  readonly #rawEvents: SpawnRequest["rawEvents"];
  /** These two are dropped once the thread is live, since they hold a whole history. */
  #request: SpawnRequest | null;
  #pending: PendingSession | null = null;
  #expiry: NodeJS.Timeout | undefined;

  constructor(services: ThreadServices, thread: Owner, request: SpawnRequest) {
    this.#services = services;
    this.#thread = thread;
    this.#request = request;
    this.#rawEvents = request.rawEvents;
  }

  /** Rejects if the creation fails, once all that it took has been released. */
  async start(): Promise<void> {
    await this.chart.start();
    if (this.#request) throw this.failure;
  }

  facts(): ThreadFacts {
    const { link } = this;
    const { watchers, openTurnId, record } = this.#thread;
    const hasRunningDescendants = record.ephemeral && this.#services.agents.hasRunningDescendants(this.#thread);
    // A stored thread can be loaded again on demand. An ephemeral one cannot, so its whole tree stays or goes as one.
    const isHeldByTree = record.ephemeral && (record.agent !== null || hasRunningDescendants);
    return {
      isInUse: openTurnId !== null || isHeldByTree || watchers.values().some(({ passive }) => !passive),
      isEphemeral: record.ephemeral,
      hasRunningDescendants,
      session: link ? (link.hasEnded ? "ended" : "running") : "none",
    };
  }

  async create(): Promise<void> {
    const request = this.#request as SpawnRequest;
    this.#thread.data = await this.#services.extensions.initialData(this.#thread, request.data);
    await this.#openSession(request, this.#thread.record);
  }

  publish(): Promise<void> {
    return traced(this.#request?.span, "spawn.publish", this.#attributes, () =>
      this.#services.registry.publish(this.#thread),
    );
  }

  async commit(): Promise<void> {
    const { request, record, spec, link } = this.#pending as PendingSession;
    const head = await traced(request.span, "spawn.commit", this.#attributes, () =>
      commitRecord(this.#services.store, record, request),
    );
    this.#request = this.#pending = null;
    this.link = link;
    this.#thread.noteSessionStart(record, spec);
    link.register(head);
  }

  async discard(error: unknown): Promise<void> {
    this.#unpublish();
    await this.#discardPending(error);
  }

  revive(): Promise<void> {
    const { id, config, placement } = this.#thread;
    return withClaim(this.#services, id, async (claim) => {
      const request: SpawnRequest = {
        config,
        placement,
        rawEvents: this.#rawEvents,
        history: { type: "resumed", claim },
      };
      try {
        await this.#openSession(request, normalise(request, this.#services.defaults));
        await this.commit();
      } catch (error) {
        await this.#discardPending(error);
        throw error;
      }
    });
  }

  async detach(): Promise<void> {
    const { link } = this;
    if (!link) return;
    const { store, agents } = this.#services;
    const thread = this.#thread;
    let lostTurn: Turn | null = null;
    try {
      if (!link.hasEnded) await link.stop();
      this.failure = link.failure;
      agents.noteSessionEnd(thread);
      if (link.failure) lostTurn = await closeLostTurn(this.#services, thread, link.lease, link.failure);
      // A lease that cannot be given back now lapses when this process ends.
      else if (link.lease)
        await store.release(link.lease).catch((error: unknown) => logError(`Releasing thread ${thread.id}`, error));
    } finally {
      this.link = null;
      thread.noteSessionEnd(lostTurn);
    }
  }

  /** At a shutdown all leases lapse with the process's lock, which is far quicker than giving back each. */
  async stopSession(): Promise<void> {
    await this.link?.stop();
    if (this.link?.failure) await this.detach();
  }

  /** A thread that has lost its session comes here with no options. */
  async release(options: UnloadOptions | undefined): Promise<void> {
    const { onlyIfIdle, closes, because } = options ?? {
      closes: true,
      because: `it was ephemeral, and was lost. ${messageOf(this.failure)}`,
    };
    if (onlyIfIdle && (await this.link?.stop(true)) === false) return;
    const { agents, clients } = this.#services;
    const thread = this.#thread;
    const reason = thread.record.ephemeral ? because : undefined;
    try {
      await this.detach();
      if (thread.record.ephemeral) await agents.closeEphemeralDescendants(thread, reason);
    } finally {
      this.#unpublish(reason);
      agents.noteUnloaded(thread);
      thread.setStatus(NOT_LOADED);
      if (closes && !thread.internal) clients.broadcast("thread/closed", { threadId: thread.id });
    }
  }

  expireLater(): void {
    this.#expireAfter(this.#thread.config.runtime.unloadDelayMs);
  }

  /** Not at once, so that a request which has just loaded the thread can still subscribe to it. */
  expireSoon(): void {
    this.#expireAfter(0);
  }

  cancelExpiry(): void {
    clearTimeout(this.#expiry);
    this.#expiry = undefined;
  }

  queueEviction(): void {
    this.#queue("evict", EVICTED);
  }

  keepFailure(error: unknown): void {
    this.failure = error;
  }

  reportBug(error: unknown): void {
    logError(`Ending the session of thread ${this.#thread.id}`, error);
  }

  get #attributes(): Record<string, string> {
    return { "gen_ai.conversation.id": this.#thread.id };
  }

  #openSession(request: SpawnRequest, record: ThreadRecord): Promise<void> {
    const spec = specOf(record, request, this.#services.tracing !== undefined);
    const link = new SessionLink(this.#services, this.#thread, spec);
    this.#pending = { request, record, spec, link };
    return traced(request.span, "spawn.create", this.#attributes, () => link.handshake());
  }

  async #discardPending(error: unknown): Promise<void> {
    const link = this.#pending?.link;
    this.#pending = null;
    await link?.discard(error);
  }

  #unpublish(because?: string): void {
    const thread = this.#thread;
    this.#services.registry.unpublish(thread, because);
    for (const watcher of thread.watchers) thread.unwatch(watcher);
  }

  #expireAfter(delayMs: number): void {
    this.cancelExpiry();
    this.#expiry = setTimeout(() => this.#queue("expire", EXPIRED), delayMs);
  }

  /** Through the mailbox, so that no request loses its thread halfway. */
  #queue(event: "expire" | "evict", options: UnloadOptions): void {
    this.#services.mailboxes.runInBackground(this.#thread.id, () => this.chart.command(event, options));
  }
}
