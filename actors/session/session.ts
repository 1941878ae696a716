// The session machine bound to its effects: one thread's parts, and the steps of its life.
import { type Actor, createActor } from "xstate";
import { sessionMachine } from "../../machines/session.ts";
import type { SessionEffects, TurnPlan } from "../../machines/session-effects.ts";
import type { SessionEvent } from "../../machines/session-setup.ts";
import { ROOT_PATH } from "../../src/protocol/agents.ts";
import { HeddleError } from "../../src/protocol/errors.ts";
import type { ThreadConfig } from "../../src/protocol/runtime.ts";
import { spawnOriginOf } from "../../src/protocol/thread.ts";
import { logIfBug } from "../../src/support/log.ts";
import type { Remote } from "../../src/support/remote.ts";
import { compileOutputSchema } from "../../src/tools/output-schema.ts";
import { ClientAsks } from "./client-asks.ts";
import { SessionController } from "./commands.ts";
import { INITIAL_SUBMISSION_ID, type SessionPeer, type SessionSpec, type SessionUpdate } from "./contract.ts";
import { Conversation } from "./conversation.ts";
import { Journal } from "./journal.ts";
import { ModelLink } from "./model/model-link.ts";
import type { SessionParts } from "./parts.ts";
import { RunningTurn } from "./running-turn.ts";
import type { MemoryHolder, SessionHost } from "./session-host.ts";
import { observed, Timeline } from "./timeline.ts";
import { Toolbox } from "./toolbox.ts";
import { Transcript } from "./transcript.ts";

const machine = observed(sessionMachine, ({ context, value }, event) =>
  (context.effects as Session).timeline.note(value, event),
);

export class Session implements SessionEffects, SessionParts, MemoryHolder {
  readonly host: SessionHost;
  readonly key: number;
  readonly spec: SessionSpec;
  readonly peer: Remote<SessionPeer>;
  readonly journal: Journal;
  readonly transcript: Transcript;
  readonly conversation: Conversation;
  readonly toolbox: Toolbox = new Toolbox(this);
  readonly timeline = new Timeline();
  readonly actor: Actor<typeof sessionMachine>;
  config: ThreadConfig;
  lastTurnId: string | null;
  #origin: SessionSpec["origin"] | null;
  #asks: ClientAsks | undefined;
  #model: ModelLink | undefined;

  constructor(host: SessionHost, key: number, spec: SessionSpec, peer: Remote<SessionPeer>) {
    const { lease, unfinished } = spec;
    this.host = host;
    this.key = key;
    this.spec = { ...spec, history: null };
    this.peer = peer;
    this.config = spec.config;
    this.lastTurnId = spec.lastTurnId;
    this.#origin = spec.origin;
    this.journal = new Journal({
      commit: lease && ((changes) => host.store.append(lease, changes)),
      emit: (updates) => this.#emit(updates),
      fail: (error) => this.send({ type: "fault", error }),
    });
    this.transcript = new Transcript(this.journal, spec.thread.id);
    this.conversation = new Conversation(this, spec);
    this.actor = createActor(machine, { input: { effects: this, unfinished } });
  }

  get asks(): ClientAsks {
    this.#asks ??= new ClientAsks(this.journal, this.spec.requests);
    return this.#asks;
  }

  /** For a turn that nobody will carry on. */
  closeRequests(): void {
    if (this.#asks || this.spec.requests.length > 0) this.asks.stored.closeAll();
  }

  get model(): ModelLink {
    if (this.#model?.model !== this.config.settings.model) this.#model = new ModelLink(this);
    return this.#model;
  }

  get isStored(): boolean {
    return this.spec.lease !== null;
  }

  get agentPath(): string {
    return spawnOriginOf(this.spec.thread.source)?.agent_path ?? ROOT_PATH;
  }

  get turn(): RunningTurn | null {
    return this.actor.getSnapshot().context.turn as RunningTurn | null;
  }

  start(): void {
    this.host.sessions.set(this.key, new SessionController(this));
    this.timeline.note(this.actor.getSnapshot().value, "xstate.init");
    // Without an `error` observer, a throw in one session would end the whole worker.
    this.actor.subscribe({
      complete: () => this.#dispose(this.actor.getSnapshot().context.failure),
      error: (error) => {
        this.timeline.note("Failed", "xstate.error");
        // XState stops no child of a machine that has thrown.
        for (const child of Object.values(this.actor.getSnapshot().children))
          child?.send({ type: "xstate.stop" } as never);
        this.#dispose(error);
      },
    });
    this.actor.start();
  }

  send(event: SessionEvent): void {
    if (this.actor.getSnapshot().status === "active") this.actor.send(event);
  }

  takeOrigin(): SessionSpec["origin"] | null {
    const origin = this.#origin;
    this.#origin = null;
    return origin;
  }

  async configure(): Promise<void> {
    const schema = this.spec.thread.agent?.outputSchema;
    if (schema) await compileOutputSchema(schema);
  }

  async create(): Promise<void> {
    // A client that resumes a thread will go on with it.
    if (this.spec.origin === "resume" && !this.spec.queued)
      this.host.readAhead(() => this.conversation.load().then(() => this.send({ type: "touched" })));
    const servers = this.config.runtime.mcpServers;
    if (servers.length === 0) return;
    const attached = this.toolbox.attachMcp(servers);
    if (servers.some(({ required }) => required)) await attached;
  }

  announce(): void {
    this.journal.emit({ type: "configured", submissionId: INITIAL_SUBMISSION_ID });
  }

  newTurn(plan: TurnPlan): RunningTurn {
    const turn = new RunningTurn(this, plan);
    this.lastTurnId = turn.id;
    return turn;
  }

  hasWakingMail(): boolean {
    return this.conversation.inbox.some((pending) => pending.kind === "mail" && pending.wakes);
  }

  countAsIdle(idle: boolean): void {
    this.host.account(this, idle ? (this.conversation.history?.size ?? 0) : null);
  }

  freeMemory(): void {
    if (this.isStored) this.send({ type: "hibernate" });
    else if (!this.toolbox.hasLiveProcess) this.journal.emit({ type: "evictable" });
  }

  canHibernate(): boolean {
    return this.isStored;
  }

  hibernate(): void {
    this.conversation.history = null;
  }

  async close(): Promise<void> {
    await this.toolbox.close();
    await this.journal.saved();
  }

  #emit(updates: SessionUpdate[]): void {
    const [first] = updates;
    if (updates.length === 1 && first?.type === "lines") this.peer.cast("onLines", first.method, first.text);
    else this.peer.cast("onUpdates", updates);
  }

  /** Releases all that the session took, however it ended. */
  #dispose(failure: unknown): void {
    this.host.sessions.delete(this.key);
    this.countAsIdle(false);
    this.journal.close();
    this.toolbox.close().catch(logIfBug);
    if (failure !== undefined) logIfBug(failure);
    const error = failure === undefined ? null : HeddleError.from(failure);
    const cause = error && { code: error.code, message: error.message };
    this.peer.cast("onUpdates", [{ type: "stopped", failure: cause, trace: this.timeline.trace() }]);
  }
}
