// What the main thread can ask of a session. A command checks, tells the machine, and answers once it is committed.

import { isDeepStrictEqual } from "node:util";
import type { Actor } from "xstate";
import type { sessionMachine } from "../../machines/session.ts";
import { modelItemsOf } from "../../src/model/conversation/user-input.ts";
import { HeddleError, invalidRequest } from "../../src/protocol/errors.ts";
import type { Trace } from "../../src/protocol/inspection.ts";
import type { Item, Turn } from "../../src/protocol/items.ts";
import { breakInHistory, type Mail, type Pending } from "../../src/protocol/log.ts";
import type { JsonSchema, ModelItem } from "../../src/protocol/model-items.ts";
import type { McpServerConfig, ThreadConfig } from "../../src/protocol/runtime.ts";
import { settingsView } from "../../src/protocol/settings-view.ts";
import { uuid } from "../../src/support/uuid.ts";
import { compileOutputSchema } from "../../src/tools/output-schema.ts";
import type { AgentHandle, ClientAnswer, SessionCommands, SessionReport, UserMessage } from "./contract.ts";
import { fitItems } from "./images.ts";
import type { SessionParts } from "./parts.ts";
import type { RunningTurn } from "./running-turn.ts";
import type { Timeline } from "./timeline.ts";
import { configHasHooks } from "./turn-hooks.ts";

const MAX_PENDING_INPUTS = 4096;
const MAX_DETAIL_LENGTH = 500;

interface Controlled extends SessionParts {
  config: ThreadConfig;
  readonly actor: Actor<typeof sessionMachine>;
  readonly timeline: Timeline;
  readonly turn: RunningTurn | null;
  readonly lastTurnId: string | null;
}

export class SessionController implements SessionCommands {
  readonly session: Controlled;

  constructor(session: Controlled) {
    this.session = session;
  }

  register(head: number): void {
    this.session.journal.head = head;
    this.session.send({ type: "registered" });
  }

  async startTurn(message: UserMessage, outputSchema: JsonSchema | null, config: ThreadConfig | null): Promise<Turn> {
    const { session } = this;
    if (outputSchema) await compileOutputSchema(outputSchema);
    const input = await this.#pendingOf(message, config ?? session.config);
    if (outputSchema && session.turn && !isDeepStrictEqual(outputSchema, session.turn.outputSchema))
      throw invalidRequest("A turn is running with another outputSchema, or none. Wait for its end, or interrupt it.");
    this.#enqueue(input);
    if (config) this.#reconfigure(config);
    session.send({ type: "turn.start", plan: { goal: "answer", outputSchema } });
    const { view } = this.#requireTurn("start", null);
    await session.journal.saved();
    return view;
  }

  async steer(message: UserMessage, expectedTurnId: string): Promise<string> {
    const input = await this.#pendingOf(message, this.session.config);
    this.#requireTurn("steer", expectedTurnId);
    this.#enqueue(input);
    await this.session.journal.saved();
    return expectedTurnId;
  }

  async assign(task: Mail, expectedTurnId: string | null): Promise<Turn> {
    if (expectedTurnId !== null) this.#requireTurn("steer", expectedTurnId);
    this.#enqueue(task);
    this.session.send({ type: "mail.arrived" });
    const { view } = this.#requireTurn("start", null);
    await this.session.journal.saved();
    return view;
  }

  async interrupt(turnId: string | null): Promise<void> {
    if (turnId !== null) this.#requireTurn("interrupt", turnId);
    this.session.send({ type: "turn.interrupt" });
    await this.session.journal.saved();
  }

  endProcesses(): Promise<void> {
    return this.session.toolbox.endProcesses();
  }

  listCommands(): Item<"commandExecution">[] {
    return this.session.toolbox.liveCommands.map(({ item }) => item);
  }

  async endCommand(processId: string): Promise<boolean> {
    const command = this.session.toolbox.liveCommands.find(({ item }) => item.processId === processId);
    await command?.kill();
    return command !== undefined;
  }

  configure(config: ThreadConfig): Promise<void> {
    this.#reconfigure(config);
    return this.session.journal.saved();
  }

  compact(): Promise<void> {
    this.session.send({ type: "turn.interrupt" });
    this.session.send({ type: "turn.start", plan: { goal: "compact", outputSchema: null } });
    return this.session.journal.saved();
  }

  async continueTurn(): Promise<boolean> {
    const before = this.session.turn;
    this.session.send({ type: "turn.continue" });
    const started = this.session.turn !== before;
    await this.session.journal.saved();
    return started;
  }

  async inject(items: ModelItem[]): Promise<void> {
    const { session } = this;
    const modelItems = await fitItems(items);
    // In the middle of a turn they wait, so that they never come between a call and its output.
    if (session.turn) this.#enqueue({ kind: "mail", id: uuid(), modelItems, wakes: false });
    else {
      session.conversation.addItems(null, modelItems);
      this.touch();
    }
    return session.journal.saved();
  }

  receive(mail: Mail): void {
    this.session.conversation.receive(mail);
    if (mail.wakes) this.session.send({ type: "mail.arrived" });
  }

  noteActivity(kind: Item<"subAgentActivity">["kind"], agent: Omit<AgentHandle, "status">): void {
    const { transcript, lastTurnId } = this.session;
    if (lastTurnId === null) return;
    transcript.complete(lastTurnId, {
      type: "subAgentActivity",
      id: uuid(),
      kind,
      agentThreadId: agent.threadId,
      agentPath: agent.path,
    });
  }

  answer(ask: number, answer: ClientAnswer): void {
    this.session.asks.answer(ask, answer);
  }

  credit(characters: number): void {
    this.session.journal.credit(characters);
  }

  touch(): void {
    this.session.send({ type: "touched" });
  }

  setMcpServers(servers: McpServerConfig[]): void {
    // A server that fails is reported by its status; a thread that is already running stays.
    void this.session.toolbox.attachMcp(servers.map((server) => ({ ...server, required: false })));
  }

  async mcpAttached(): Promise<void> {
    await this.session.toolbox.attaching;
  }

  reportPosition(): void {
    this.session.journal.emitPosition(this.session.transcript.openItems());
  }

  snapshot(forSubagent = false): string[] {
    const { conversation, turn } = this.session;
    const entries = conversation.history?.entries() ?? [];
    return turn ? [...entries, JSON.stringify(breakInHistory(forSubagent))] : entries;
  }

  report(): SessionReport {
    const { timeline, turn, actor } = this.session;
    const { state, atMs: since } = timeline.current;
    const onCalls = turn?.calls.size && actor.getSnapshot().hasTag("waitsOnCalls");
    const detail = onCalls ? [...new Set(Array.from(turn.calls, (call) => call.detail))].join("; ") : turn?.detail;
    return { state, since, detail: detail?.slice(0, MAX_DETAIL_LENGTH) ?? null };
  }

  trace(): Trace {
    return this.session.timeline.trace();
  }

  shutDown(onlyIfIdle: boolean): boolean {
    if (onlyIfIdle && this.session.turn) return false;
    this.session.send({ type: "shutdown" });
    return true;
  }

  async #pendingOf({ id = uuid(), input, clientId }: UserMessage, config: ThreadConfig): Promise<Pending> {
    return {
      kind: "input",
      id,
      item: { type: "userMessage", id, clientId, content: input },
      modelItems: await fitItems(await modelItemsOf(input, config, () => this.session.toolbox.environment(config))),
      ...(configHasHooks(config, "UserPromptSubmit") && { unchecked: true }),
    };
  }

  #enqueue(pending: Pending): void {
    const { conversation, actor } = this.session;
    if (!actor.getSnapshot().matches("Registered")) throw new HeddleError("shutting_down", "The thread is closing.");
    if (conversation.inbox.length >= MAX_PENDING_INPUTS && this.session.turn) {
      throw new HeddleError(
        "overloaded",
        `This thread already has ${MAX_PENDING_INPUTS} messages waiting for the model.`,
      );
    }
    conversation.enqueue(pending);
  }

  #reconfigure(config: ThreadConfig): void {
    const { session } = this;
    session.config = config;
    session.journal.set({ settings: config.settings });
    session.transcript.notify("thread/settings/updated", { threadSettings: settingsView(config.settings) });
  }

  #requireTurn(verb: string, expectedId: string | null): RunningTurn {
    const { turn } = this.session;
    if (!turn) throw invalidRequest(`no active turn to ${verb}`);
    if (expectedId !== null && turn.id !== expectedId)
      throw invalidRequest(`expected active turn id ${expectedId} but found ${turn.id}`);
    return turn;
  }
}
