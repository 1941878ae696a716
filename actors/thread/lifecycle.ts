// The thread machine bound to its effects: how a thread gets a session, loses it, and is unloaded.
import { type Actor, createActor, type SnapshotFrom, waitFor } from "xstate";
import { type ThreadEffects, type ThreadEvent, threadMachine, type UnloadOptions } from "../../machines/thread.ts";
import type { HeddleError } from "../../src/protocol/errors.ts";
import type { Turn } from "../../src/protocol/items.ts";
import { NOT_LOADED, type ThreadRecord, type ThreadStatus } from "../../src/protocol/thread.ts";
import { logError } from "../../src/support/log.ts";
import { traced } from "../../src/tracing/span.ts";
import type { SessionSpec } from "../session/contract.ts";
import { observed, Timeline } from "../session/timeline.ts";
import type { ThreadCommands } from "./contract.ts";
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
interface Candidate {
  request: SpawnRequest;
  record: ThreadRecord;
  spec: SessionSpec;
  link: SessionLink;
}

type Snapshot = SnapshotFrom<typeof threadMachine>;

const EXPIRED =
  "it was ephemeral, and was dropped when it had been idle with no subscriber for thread_unload_delay_secs";
const EVICTED =
  "it was ephemeral, and was dropped as the least recently used when such threads filled heddle.ephemeral_memory_mb";

const isSettled = (snapshot: Snapshot): boolean => !snapshot.hasTag("busy");

const machine = observed(threadMachine, ({ context, value }, event) =>
  (context.effects as Lifecycle).timeline.note(value, event),
);

export class Lifecycle implements ThreadEffects {
  readonly timeline = new Timeline();
  /** The registered session. */
  link: SessionLink | null = null;
  /** Why the newest session to end did so, unless it was asked to. */
  loss: HeddleError | null = null;
  readonly #services: ThreadServices;
  readonly #thread: Owner;
  readonly #actor: Actor<typeof threadMachine> = createActor(machine, { input: this });
  readonly #rawEvents: SpawnRequest["rawEvents"];
  /** These two are dropped once the thread is live, since they hold a whole history. */
  #request: SpawnRequest | null;
  #candidate: Candidate | null = null;

  constructor(services: ThreadServices, thread: Owner, request: SpawnRequest) {
    this.#services = services;
    this.#thread = thread;
    this.#request = request;
    this.#rawEvents = request.rawEvents;
  }

  get state(): Snapshot {
    return this.#actor.getSnapshot();
  }

  /** Rejects if the creation fails, once all that it took has been released. */
  async start(): Promise<void> {
    this.timeline.note(this.state.value, "xstate.init");
    this.#actor.start();
    await this.settled();
    if (this.#request) throw this.state.context.failure;
  }

  send(event: ThreadEvent): void {
    if (this.state.status === "active") this.#actor.send(event);
  }

  /** Resolves when no step is under way. */
  async settled(): Promise<void> {
    while (!isSettled(this.state)) await waitFor(this.#actor, isSettled);
  }

  /** Sends an event as soon as the chart can take it, and waits for the steps that it sets off. */
  async command(event: ThreadEvent): Promise<void> {
    // Not `settled()`: another command could get in between its end and the next line.
    while (!isSettled(this.state)) await waitFor(this.#actor, isSettled);
    this.send(event);
    await this.settled();
  }

  async create(): Promise<void> {
    const request = this.#request as SpawnRequest;
    this.#thread.data = await this.#services.extensions.initialData(this.#thread, request.data);
    await this.#openSession(request, this.#thread.record);
  }

  publish(): void {
    const span = this.#request?.span?.child("spawn.publish", this.#attributes);
    this.#services.registry.publish(this.#thread, (error) => {
      span?.end(error?.message ?? null);
      this.send(error ? { type: "refused", error } : { type: "published" });
    });
  }

  async commit(): Promise<void> {
    const { request, record, spec, link } = this.#candidate as Candidate;
    const head = await traced(request.span, "spawn.commit", this.#attributes, () =>
      commitRecord(this.#services.store, record, request),
    );
    this.#request = this.#candidate = null;
    this.link = link;
    this.#thread.noteSessionStart(record, spec);
    link.register(head);
  }

  async discard(error: unknown): Promise<void> {
    this.#unpublish();
    await this.#discardCandidate(error);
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
        await this.#discardCandidate(error);
        throw error;
      }
    });
  }

  async detach(): Promise<void> {
    const { link } = this;
    if (!link) return;
    if (!link.hasEnded) await link.stop();
    const { store, agents } = this.#services;
    const thread = this.#thread;
    this.loss = link.failure;
    agents.noteSessionEnd(thread);
    const lostTurn = link.failure && (await closeLostTurn(this.#services, thread, link.lease, link.failure));
    // A lease that cannot be given back now lapses when this process ends.
    if (link.lease && !link.failure)
      await store.release(link.lease).catch((error: unknown) => logError(`Releasing thread ${thread.id}`, error));
    this.link = null;
    thread.noteSessionEnd(lostTurn);
  }

  /** At a shutdown all leases lapse with the process's lock, which is far quicker than giving back each. */
  async stopSession(): Promise<void> {
    await this.link?.stop();
    if (this.link?.failure) await this.detach();
  }

  async release({ onlyIfIdle, closes, because }: UnloadOptions): Promise<boolean> {
    if (onlyIfIdle && (await this.link?.stop(true)) === false) return false;
    const { agents, clients } = this.#services;
    const thread = this.#thread;
    const reason = this.isEphemeral()
      ? (because ?? (this.loss ? `it was ephemeral, and was lost. ${this.loss.message}` : undefined))
      : undefined;
    try {
      await this.detach();
      if (this.isEphemeral()) await agents.closeEphemeralDescendants(thread, reason);
    } finally {
      this.#unpublish(reason);
      agents.noteUnloaded(thread);
      thread.setStatus(NOT_LOADED);
      if (closes && !thread.internal) clients.broadcast("thread/closed", { threadId: thread.id });
    }
    return true;
  }

  queueExpiry(): void {
    this.#queue({ type: "expire", options: { onlyIfIdle: true, closes: true, because: EXPIRED } });
  }

  queueEviction(): void {
    this.#queue({ type: "evict", options: { onlyIfIdle: true, closes: true, because: EVICTED } });
  }

  /** A stored thread can be loaded again on demand. An ephemeral one cannot, so its whole tree stays or goes as one. */
  isInUse(): boolean {
    const { watchers, openTurnId, record } = this.#thread;
    for (const watcher of watchers) if (!watcher.passive) return true;
    return openTurnId !== null || (record.ephemeral && (record.agent !== null || this.hasRunningDescendants()));
  }

  isEphemeral(): boolean {
    return this.#thread.record.ephemeral;
  }

  hasLostSession(): boolean {
    return this.link?.hasEnded === true;
  }

  hasRunningDescendants(): boolean {
    return this.#services.agents.hasRunningDescendants(this.#thread);
  }

  unloadDelayMs(): number {
    return this.#thread.config.runtime.unloadDelayMs;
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
    this.#candidate = { request, record, spec, link };
    return traced(request.span, "spawn.create", this.#attributes, () => link.handshake());
  }

  async #discardCandidate(error: unknown): Promise<void> {
    const link = this.#candidate?.link;
    this.#candidate = null;
    await link?.discard(error);
  }

  #unpublish(because?: string): void {
    const thread = this.#thread;
    this.#services.registry.unpublish(thread, because);
    for (const watcher of thread.watchers) thread.unwatch(watcher);
  }

  #queue(event: ThreadEvent): void {
    this.#services.mailboxes.runInBackground(this.#thread.id, () => this.command(event));
  }
}
