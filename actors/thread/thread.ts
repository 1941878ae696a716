// The thread actor: the only writer of a loaded thread's config, status and watchers, and of which session it has.

import { messageOf, shuttingDown, threadNotFound } from "../../src/protocol/errors.ts";
import type { Trace } from "../../src/protocol/inspection.ts";
import type { Turn } from "../../src/protocol/items.ts";
import type { Mail } from "../../src/protocol/log.ts";
import type { ThreadConfig } from "../../src/protocol/runtime.ts";
import type { SettingsRequest } from "../../src/protocol/settings.ts";
import { IDLE, NOT_LOADED, type ThreadRecord, type ThreadStatus } from "../../src/protocol/thread.ts";
import { NO_SPENDING, type Spending } from "../../src/protocol/usage.ts";
import { notificationLine } from "../../src/protocol/wire.ts";
import { logIfBug } from "../../src/support/log.ts";
import type { Span } from "../../src/tracing/span.ts";
import type { Client } from "../clients/client.ts";
import type { SessionSpec, SessionUpdate } from "../session/contract.ts";
import type { ThreadCommands, TurnInput, UnloadOptions } from "./contract.ts";
import { placementOf } from "./creation.ts";
import { Lifecycle, type Owner } from "./lifecycle.ts";
import type { ThreadServices } from "./services.ts";
import type { SessionLink } from "./session-link.ts";
import { normalise, type Placement, type SpawnRequest } from "./spawn-request.ts";

export class ThreadActor implements Owner {
  readonly id: string;
  readonly placement: Placement;
  readonly internal: boolean;
  readonly watchers = new Set<Client>();
  record: ThreadRecord;
  config: ThreadConfig;
  mcpReloads: number;
  data: Readonly<Record<string, unknown>> = {};
  announced: Promise<void> | undefined;
  status = IDLE;
  openTurnId: string | null = null;
  lastTurnId: string | null = null;
  spending: Spending = NO_SPENDING;
  readonly #services: ThreadServices;
  readonly #life: Lifecycle;

  constructor(services: ThreadServices, request: SpawnRequest, mcpReloads: number) {
    this.record = normalise(request, services.defaults);
    this.id = this.record.id;
    this.config = request.config;
    this.mcpReloads = mcpReloads;
    this.placement = placementOf(request);
    this.internal = request.internal === true;
    this.#services = services;
    this.#life = new Lifecycle(services, this, request);
  }

  /** Rejects if the creation fails. */
  async start(isResume: boolean): Promise<void> {
    const { mcp, mailboxes, extensions } = this.#services;
    await this.#life.start();
    if (this.mcpReloads < mcp.reloads) mailboxes.runInBackground(this.id, () => this.refreshMcp());
    if (isResume) this.setStatus(this.status);
    this.announced = extensions.announce(isResume ? "onResume" : "onStart", this);
    // A resume is in this thread's mailbox, so it must not wait for an extension, which may send the thread a request.
    if (!isResume) await this.announced;
  }

  // What anyone may do.

  get session(): SessionLink | null {
    return this.#life.link;
  }

  trace(): Trace {
    return this.#life.chart.timeline.trace();
  }

  enqueue<Result>(work: (thread: ThreadCommands) => Result | Promise<Result>): Promise<Result> {
    return this.#services.mailboxes.run(this.id, () => work(this));
  }

  watch(client: Client): void {
    if (this.#services.registry.entries.get(this.id) !== this) return;
    this.watchers.add(client);
    this.#services.clients.noteWatch(client, this);
    this.#noteUse();
  }

  unwatch(client: Client): boolean {
    if (!this.watchers.delete(client)) return false;
    this.#services.clients.noteUnwatch(client, this);
    this.#noteUse();
    return true;
  }

  audience(): ReadonlySet<Client> {
    const { ancestorIds } = this.placement;
    if (ancestorIds.length === 0) return this.watchers;
    const { entries } = this.#services.registry;
    return new Set([...this.watchers, ...ancestorIds.flatMap((id) => [...(entries.get(id)?.watchers ?? [])])]);
  }

  notify(method: string, params: object): void {
    const line = notificationLine(method, { threadId: this.id, ...params });
    for (const client of this.audience()) client.send(method, line);
  }

  noteSubagentActivity(): void {
    this.#noteUse();
    // The chart declines an eviction while subagents run, and the session offers none again unless it is counted anew.
    if (this.record.ephemeral) this.session?.commands.cast("touch");
  }

  stop(): Promise<void> {
    return this.#life.chart.command("stop");
  }

  // The commands, which only the mailbox gives access to.

  async ensureSession(): Promise<SessionLink> {
    const { chart } = this.#life;
    if (!chart.state.matches("Live")) await chart.command("revive");
    const { link, failure } = this.#life;
    if (link && chart.state.matches("Live")) return link;
    if (chart.state.matches("Stopping") || chart.state.matches("Stopped")) throw shuttingDown();
    if (chart.state.status === "active") throw link?.failure ?? failure;
    throw this.#services.registry.explain(this.id, threadNotFound(this.id));
  }

  async startTurn({ message, outputSchema = null, settings }: TurnInput, cause?: Span): Promise<Turn> {
    const { commands } = await this.#sessionUnder(cause);
    const config = settings ? await this.#services.configs.adjust(this.config, settings) : this.config;
    const turn = await commands.call("startTurn", message, outputSchema, config === this.config ? null : config);
    this.config = config;
    return turn;
  }

  async continueTurn(cause?: Span): Promise<boolean> {
    return (await this.#sessionUnder(cause)).commands.call("continueTurn");
  }

  async compact(cause?: Span): Promise<void> {
    await (await this.#sessionUnder(cause)).commands.call("compact");
  }

  receive(mail: Mail, cause?: Span): void {
    if (this.session && mail.wakes) this.session.cause = cause;
    this.session?.commands.cast("receive", mail);
  }

  async interrupt(): Promise<void> {
    // The call fails if the session is lost, and then the chart ends the turn.
    await this.session?.commands.call("interrupt", null).catch(logIfBug);
    // Events that arrive together with an answer are passed on after it.
    await new Promise(setImmediate);
    await this.#life.chart.settled();
  }

  async updateSettings(settings: SettingsRequest): Promise<void> {
    const { commands } = await this.ensureSession();
    const config = await this.#services.configs.adjust(this.config, settings);
    if (config !== this.config) await commands.call("configure", config);
    this.config = config;
  }

  async refreshMcp(): Promise<void> {
    await this.#life.chart.settled();
    const { configs, mcp } = this.#services;
    const { reloads } = mcp;
    if (this.internal || this.mcpReloads === reloads) return;
    try {
      const { settings, runtime } = this.config;
      const mcpServers = await configs.mcpServers(settings);
      if (mcpServers.length + runtime.mcpServers.length === 0) return;
      this.config = { ...this.config, runtime: { ...runtime, mcpServers } };
      this.session?.commands.cast("setMcpServers", mcpServers);
    } catch (error) {
      logIfBug(error);
      this.notify("warning", { message: `This thread keeps its MCP servers: ${messageOf(error)}` });
    } finally {
      this.mcpReloads = reloads;
    }
  }

  async revert(beforeTurnId: string): Promise<void> {
    const { store } = this.#services;
    // An unknown turn is refused before anything is interrupted.
    await store.forkPoint(this.id, { type: "beforeTurn", turnId: beforeTurnId });
    await (await this.ensureSession()).commands.call("interrupt", null);
    await this.#life.chart.command("detach");
    this.setStatus(NOT_LOADED);
    try {
      await store.revert(this.id, beforeTurnId);
      await this.ensureSession();
    } finally {
      this.setStatus(IDLE);
    }
  }

  unload(options: UnloadOptions = {}): Promise<void> {
    return this.#life.chart.command("unload", options);
  }

  // What its sessions and its chart tell it.

  onUpdate(event: SessionUpdate): void {
    const { agents, totals } = this.#services;
    switch (event.type) {
      case "status":
        this.openTurnId = event.turnId;
        this.lastTurnId = event.turnId ?? this.lastTurnId;
        if (event.turnId) agents.noteStatus(this, "running");
        this.setStatus(event.status);
        this.#noteUse();
        return;
      case "mail":
        agents.deliver(this, event.addressed, { completesTask: event.completesTask });
        return;
      case "turnEnded":
        totals.turns++;
        agents.noteStatus(this, event.status);
        return;
      case "spent":
        totals.tokens += event.spending.totalTokens - this.spending.totalTokens;
        this.spending = event.spending;
        agents.noteTokens(this);
        return;
      case "evictable":
        this.#life.queueEviction();
        return;
      case "stopped":
        this.#life.chart.send("session.ended");
    }
  }

  setStatus(status: ThreadStatus): void {
    this.status = status;
    if (!this.internal) this.#services.clients.broadcast("thread/status/changed", { threadId: this.id, status });
  }

  noteSessionStart(record: ThreadRecord, { spending, lastTurnId }: SessionSpec): void {
    this.record = record;
    this.spending = spending;
    this.lastTurnId = lastTurnId;
  }

  noteSessionEnd(lostTurn: Turn | null): void {
    this.openTurnId = null;
    if (!lostTurn) return;
    const { id: turnId, error } = lostTurn;
    this.setStatus(error ? { type: "systemError" } : IDLE);
    if (error) this.notify("error", { turnId, error, willRetry: false });
    this.notify("turn/completed", { turn: lostTurn });
  }

  #noteUse(): void {
    this.#life.chart.send("use.changed");
  }

  async #sessionUnder(cause: Span | undefined): Promise<SessionLink> {
    const link = await this.ensureSession();
    link.cause = cause;
    return link;
  }
}
