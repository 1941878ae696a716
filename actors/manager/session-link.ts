// The main thread's end of one session: what it hears from the session, and what the session may ask of it.

import type { McpToolInfo } from "../../src/extensions/mcp/offer.ts";
import type { SpawnOptions } from "../../src/protocol/agents.ts";
import { HeddleError } from "../../src/protocol/errors.ts";
import type { McpServerConfig } from "../../src/protocol/runtime.ts";
import type { Lease } from "../../src/store/store.ts";
import { type Deferred, deferred, ignore } from "../../src/support/deferred.ts";
import type { Remote } from "../../src/support/remote.ts";
import type { AgentHandle, News, SessionCommands, SessionPeer, SessionSpec, SpanEvent } from "../session/contract.ts";
import type { LiveThread } from "./live-thread.ts";
import type { Manager } from "./manager.ts";
import { Relay } from "./relay.ts";
import { review } from "./reviewer.ts";
import { SessionSpans } from "./session-spans.ts";
import { superviseEnd } from "./supervision.ts";

let nextId = 0;

export class SessionLink implements SessionPeer {
  readonly manager: Manager;
  readonly thread: LiveThread;
  readonly lease: Lease | null;
  readonly commands: Remote<SessionCommands>;
  readonly relay: Relay;
  /** Names this session to the MCP hub and to inspection, where a duplicate must not be taken for the winner. */
  readonly id = String(nextId++);
  /** Set when the session has ended: null if it did so in good order. */
  failure: HeddleError | null | undefined;
  readonly spans: SessionSpans | undefined;
  readonly #registered = deferred();
  readonly #stopped = deferred();
  #first: Deferred<News> | null = deferred();
  readonly #firstNews = (this.#first as Deferred<News>).promise;
  #watched: boolean;
  /** How its creation went: true once it is registered, or why it was discarded. */
  #creation: true | HeddleError | null = null;

  constructor(manager: Manager, thread: LiveThread, spec: SessionSpec) {
    this.manager = manager;
    this.thread = thread;
    this.lease = spec.lease;
    this.#watched = spec.watched;
    this.spans = manager.tracing && new SessionSpans();
    this.relay = new Relay(this);
    this.commands = manager.pool.open(spec, this, thread.options.placement.dedicatedTo);
  }

  get stopped(): Promise<void> {
    return this.#stopped.promise;
  }

  /** Resolves once the thread's record is committed; rejects if it never will be. */
  get registered(): Promise<void> {
    return this.#registered.promise;
  }

  firstNews(): Promise<News> {
    return this.#firstNews;
  }

  register(head: number): void {
    this.commands.cast("register", head);
    this.#creation = true;
    this.#registered.resolve();
  }

  /** Undoes a creation that failed. Whatever thread holds the id by now is left alone. */
  async discard(error: unknown): Promise<void> {
    this.#creation = HeddleError.from(error);
    this.#registered.reject(error);
    if (this.thread.session === this) this.manager.withdraw(this);
    await this.stop(false);
  }

  /** Returns false if the session stays, being busy. */
  async stop(onlyIfIdle: boolean): Promise<boolean> {
    const stopping = await this.commands.call("shutDown", onlyIfIdle).catch(() => true);
    if (stopping) await this.stopped;
    return stopping;
  }

  setWatched(watched: boolean): void {
    const { ephemeral, agent } = this.thread.record;
    if (watched === this.#watched || (ephemeral && agent)) return;
    this.#watched = watched;
    this.commands.cast("setWatched", watched);
  }

  hear(batch: News[]): void {
    for (const news of batch) {
      this.#first?.resolve(news);
      this.#first = null;
      if (news.type === "stopped") this.#end(news);
      else if (this.thread.session === this) this.relay.pass(news);
    }
  }

  hearLines(method: string, text: string): void {
    this.hear([{ type: "lines", method, text }]);
  }

  #end(news: News & { type: "stopped" }): void {
    const failure = news.failure && new HeddleError(news.failure.code, news.failure.message);
    const creation = this.#creation;
    this.manager.ended.add(this, creation === true ? failure : (creation ?? failure), creation === true, news.trace);
    this.failure = failure;
    this.relay.end(failure);
    this.spans?.abandon(failure?.message ?? "The session ended.");
    this.manager.mcp.release(this.id).then(this.#stopped.resolve, this.#stopped.resolve);
    this.registered.then(() => superviseEnd(this), ignore);
  }

  trace(event: SpanEvent): void {
    const cause = this.thread.cause ?? this.manager.tracing?.continuing();
    if (cause) this.spans?.note(event, cause);
  }

  spawnAgent(options: SpawnOptions, spanId: number | null): Promise<AgentHandle> {
    return this.manager.agents.spawn(this.thread, { ...options, span: this.spans?.get(spanId) });
  }

  addressAgent(target: string, forTask: boolean): Promise<AgentHandle> {
    return this.manager.agents.address(this.thread, target, forTask);
  }

  interruptAgent(target: string): Promise<AgentHandle> {
    return this.manager.agents.interrupt(this.thread, target);
  }

  closeAgent(target: string): Promise<AgentHandle> {
    return this.manager.agents.close(this.thread, target);
  }

  listAgents(pathPrefix: string | null): Promise<AgentHandle[]> {
    return this.manager.agents.list(this.thread, pathPrefix);
  }

  async takePlace(): Promise<void> {
    await this.manager.agents.trees.ofLoaded(this.thread)?.places.take(this.thread.id);
  }

  leavePlace(): void {
    this.manager.agents.trees.ofLoaded(this.thread)?.places.leave(this.thread.id);
  }

  reserveTokens(estimatedInput: number): Promise<number> {
    return this.manager.agents.trees.use(this.thread.record, (tree, node) => tree.ledger.reserve(node, estimatedInput));
  }

  review(action: string, recentUserText: string): ReturnType<SessionPeer["review"]> {
    return review(this.manager, this.thread, action, recentUserText);
  }

  attachMcp(servers: McpServerConfig[]): Promise<McpToolInfo[]> {
    return this.manager.mcp.attach(this, servers);
  }

  async callMcp(...call: Parameters<SessionPeer["callMcp"]>): ReturnType<SessionPeer["callMcp"]> {
    return (await this.manager.mcp.hub()).call(this.id, ...call);
  }

  async cancelMcp(callId: string): Promise<void> {
    (await this.manager.mcp.hub()).cancel(this.id, callId);
  }
}
