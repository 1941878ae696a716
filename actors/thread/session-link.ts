// The main thread's end of one session: what it hears from the session, and what the session may ask of it.

import type { McpToolInfo } from "../../src/extensions/mcp/offer.ts";
import type { SpawnOptions } from "../../src/protocol/agents.ts";
import { HeddleError } from "../../src/protocol/errors.ts";
import type { McpServerConfig } from "../../src/protocol/runtime.ts";
import type { Price } from "../../src/protocol/usage.ts";
import type { WorkspaceAction, WorkspaceResults } from "../../src/protocol/workspaces.ts";
import type { Lease } from "../../src/store/store.ts";
import { type Deferred, deferred, ignore } from "../../src/support/deferred.ts";
import { logIfBug } from "../../src/support/log.ts";
import type { Remote } from "../../src/support/remote.ts";
import type { Span } from "../../src/tracing/span.ts";
import type {
  AgentHandle,
  SessionCommands,
  SessionPeer,
  SessionSpec,
  SessionUpdate,
  SpanEvent,
  StreamPosition,
} from "../session/contract.ts";
import type { LoadedThread, SessionHandle } from "./contract.ts";
import { checkHandshake } from "./creation.ts";
import { Relay, type RelayTarget } from "./relay.ts";
import type { ThreadServices } from "./services.ts";
import { SessionSpans } from "./session-spans.ts";

type LinkServices = Pick<ThreadServices, "pool" | "clients" | "agents" | "mcp" | "tracing" | "endedSessions">;

let nextId = 0;

export class SessionLink implements SessionPeer, SessionHandle {
  /** Names this session to the MCP hub and to inspection, where a duplicate must not be taken for the winner. */
  readonly id = String(nextId++);
  readonly thread: LoadedThread;
  readonly lease: Lease | null;
  readonly commands: Remote<SessionCommands>;
  readonly spans: SessionSpans | undefined;
  /** The span that its next turn is traced under. */
  cause: Span | undefined;
  /** Why it ended, if it has, and not in good order. */
  failure: HeddleError | null = null;
  readonly #services: LinkServices;
  readonly #relay: Relay;
  readonly #registered = deferred();
  readonly #stopped = deferred();
  #firstEvent: Deferred<SessionUpdate> | null = null;
  /** How its creation went: true once it is registered, or why it was discarded. */
  #creation: true | HeddleError | null = null;

  constructor(services: LinkServices, thread: LoadedThread & RelayTarget, spec: SessionSpec) {
    this.#services = services;
    this.thread = thread;
    this.lease = spec.lease;
    this.spans = services.tracing && new SessionSpans();
    this.commands = services.pool.open(spec, this, thread.placement.dedicatedTo);
    this.#relay = new Relay(thread, this.commands, services.clients.requests);
  }

  get stopped(): Promise<void> {
    return this.#stopped.promise;
  }

  /** Whether the session has ended, and all that it said has been passed on. */
  get hasEnded(): boolean {
    return this.#relay.isDone;
  }

  /** Call it at once. Rejects unless the session's first event is the right one. */
  async handshake(): Promise<void> {
    this.#firstEvent = deferred();
    checkHandshake(await this.#firstEvent.promise, this.thread.id);
  }

  /** Lets the session work, now that its thread's record is committed. */
  register(head: number): void {
    this.commands.cast("register", head);
    this.#creation = true;
    this.#registered.resolve();
  }

  /** Ends a session that will never be registered. */
  async discard(error: unknown): Promise<void> {
    this.#creation = HeddleError.from(error);
    this.#registered.reject(error);
    await this.stop();
  }

  /** Resolves with false if the session stays, being busy. */
  async stop(onlyIfIdle = false): Promise<boolean> {
    // The call fails if the session is gone already.
    if ((await this.commands.call("shutDown", onlyIfIdle).catch(logIfBug)) === false) return false;
    await this.stopped;
    return true;
  }

  pauseEvents(): Promise<StreamPosition> {
    return this.#relay.pause();
  }

  resumeEvents(): void {
    this.#relay.resume();
  }

  onUpdates(events: SessionUpdate[]): void {
    for (const event of events) {
      this.#firstEvent?.resolve(event);
      this.#firstEvent = null;
      if (event.type === "stopped") this.#end(event);
      else if (this.#creation === true) this.#relay.pass(event);
    }
  }

  onLines(method: string, text: string): void {
    this.onUpdates([{ type: "lines", method, text }]);
  }

  trace(event: SpanEvent): void {
    const cause = this.cause ?? this.#services.tracing?.continuing();
    if (cause) this.spans?.note(event, cause);
  }

  spawnAgent(options: SpawnOptions, spanId: number | null): Promise<AgentHandle> {
    return this.#services.agents.spawn(this.thread, { ...options, span: this.spans?.get(spanId) });
  }

  addressAgent(target: string, forTask: boolean): Promise<AgentHandle> {
    return this.#services.agents.address(this.thread, target, forTask);
  }

  interruptAgent(target: string): Promise<AgentHandle> {
    return this.#services.agents.interrupt(this.thread, target);
  }

  closeAgent(target: string): Promise<AgentHandle> {
    return this.#services.agents.close(this.thread, target);
  }

  actOnAgentWorkspace(target: string, action: WorkspaceAction): Promise<WorkspaceResults[WorkspaceAction]> {
    return this.#services.agents.actOnWorkspace(this.thread, target, action);
  }

  listAgents(pathPrefix: string | null): Promise<AgentHandle[]> {
    return this.#services.agents.list(this.thread, pathPrefix);
  }

  acquireSlot(): Promise<void> {
    return this.#services.agents.takeSlot(this.thread);
  }

  releaseSlot(): void {
    this.#services.agents.releaseSlot(this.thread);
  }

  reserveTokens(estimatedInput: number, price: Price | null): Promise<number> {
    return this.#services.agents.reserveTokens(this.thread, estimatedInput, price);
  }

  review(action: string, recentUserText: string): ReturnType<SessionPeer["review"]> {
    return this.#services.agents.review(this.thread, action, recentUserText);
  }

  async attachMcp(servers: McpServerConfig[]): Promise<McpToolInfo[]> {
    const hub = await this.#services.mcp.hub();
    if (this.hasEnded || this.failure) return [];
    return hub.attach(this.id, servers, (status) => {
      // A required server reports before its thread exists, so its status waits until the start has been answered.
      const notify = (): void => this.thread.notify("mcpServer/startupStatus/updated", status);
      this.#registered.promise.then(() => setImmediate(notify), ignore);
    });
  }

  async callMcp(...call: Parameters<SessionPeer["callMcp"]>): ReturnType<SessionPeer["callMcp"]> {
    return (await this.#services.mcp.hub()).call(this.id, ...call);
  }

  async cancelMcp(callId: string): Promise<void> {
    (await this.#services.mcp.hub()).cancel(this.id, callId);
  }

  #end(event: SessionUpdate & { type: "stopped" }): void {
    const { mcp, endedSessions } = this.#services;
    const creation = this.#creation;
    this.failure = event.failure && new HeddleError(event.failure.code, event.failure.message);
    endedSessions.add({
      id: this.id,
      record: this.thread.record,
      error: creation instanceof HeddleError ? creation : this.failure,
      wasRegistered: creation === true,
      trace: event.trace,
    });
    this.spans?.abandon(this.failure?.message ?? "The session ended.");
    void mcp.release(this.id).catch(logIfBug).then(this.#stopped.resolve);
    this.#relay.pass(event);
  }
}
