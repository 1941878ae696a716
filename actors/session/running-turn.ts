// The effects of one turn. The chart decides which runs when; none of them decides what comes next.

import { setMaxListeners } from "node:events";
import type { CallActivity, Step, TurnEffects, TurnEnding, TurnPlan } from "../../machines/session-setup.ts";
import { finalAnswer } from "../../src/model/conversation/mail.ts";
import { ModelError } from "../../src/model/types.ts";
import type { AgentStatus } from "../../src/protocol/agents.ts";
import { HeddleError } from "../../src/protocol/errors.ts";
import { type Item, type Turn, type TurnError, turnError, turnOf } from "../../src/protocol/items.ts";
import { TURN_ABORTED } from "../../src/protocol/log.ts";
import { type CallItem, type JsonSchema, textMessage } from "../../src/protocol/model-items.ts";
import { uuid } from "../../src/support/uuid.ts";
import type { TurnContext } from "../../src/tools/types.ts";
import { FinalChecks } from "./final-checks.ts";
import { compactHistory, sampleReply } from "./model-calls.ts";
import { RemoteSpan } from "./remote-span.ts";
import type { Session } from "./session.ts";
import { ToolCall } from "./tool-call.ts";
import { admitInput } from "./turn-hooks.ts";

const CONTINUE_NOTE = textMessage(
  "developer",
  "The server restarted in the middle of the last turn. Carry on from where it stopped, without repeating what is done.",
);

const DONE: Step = { type: "done" };
const GO_ON: Step = { type: "goOn" };

export class RunningTurn implements TurnEffects {
  readonly id = uuid();
  readonly session: Session;
  readonly outputSchema: JsonSchema | null;
  readonly callsMade: CallItem[] = [];
  readonly calls = new Set<ToolCall>();
  /** The newest agent message. */
  answer: Item<"agentMessage"> | null = null;
  /** What the turn waits on when it is not waiting on its calls. */
  detail: string | null = null;
  span: RemoteSpan | undefined;
  readonly #goal: TurnPlan["goal"];
  readonly #startedAtMs = Date.now();
  readonly #controller = new AbortController();
  readonly #finalChecks = new FinalChecks(this);
  #place: "none" | "requested" | "held" = "none";

  constructor(session: Session, { goal, outputSchema }: TurnPlan) {
    this.session = session;
    this.#goal = goal;
    this.outputSchema = outputSchema ?? session.spec.thread.agent?.outputSchema ?? null;
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  get view(): Turn {
    return turnOf(this.id, this.#startedAtMs);
  }

  /** What tools and hooks are lent. It holds the session, not the turn, since a command may outlive the turn. */
  lend(): TurnContext {
    const { host, spec, config, transcript, journal } = this.session;
    const { id: turnId, signal } = this;
    setMaxListeners(0, signal);
    return {
      home: host.home,
      thread: spec.thread,
      config,
      turnId,
      signal,
      notify: (method, params) => transcript.notify(method, { turnId, ...params }),
      backpressure: () => journal.backpressure(),
    };
  }

  begin(): void {
    const { session, id: turnId, outputSchema } = this;
    const { journal, transcript, conversation } = session;
    session.lastTurnId = turnId;
    if (session.spec.traced) {
      const attributes = {
        "gen_ai.conversation.id": session.spec.thread.id,
        "gen_ai.agent.name": session.agentPath,
        "heddle.turn.id": turnId,
      };
      this.span = new RemoteSpan(session.peer).child("turn", attributes);
    }
    journal.record({ kind: "turnStarted", turnId, atMs: this.#startedAtMs, ...(outputSchema && { outputSchema }) });
    journal.tell({ type: "status", status: { type: "active", activeFlags: [] }, turnId });
    // A subagent says where it stands, since its news can overtake the news of its spawn.
    const { agent, sessionId: rootThreadId } = session.spec.thread;
    const place = agent ? { rootThreadId, path: session.agentPath } : undefined;
    transcript.notify("turn/started", { turn: this.view, agent: place });
    if (this.#goal === "continue") conversation.addItems(turnId, [CONTINUE_NOTE]);
  }

  hasPlace(): boolean {
    return !this.session.spec.queued || this.#place === "held";
  }

  async takePlace(): Promise<void> {
    this.detail = "a free place among its tree's running agents";
    this.#place = "requested";
    await this.session.peer.call("takePlace");
    if (this.#place === "requested") this.#place = "held";
  }

  leavePlace(): void {
    if (this.#place !== "none") this.session.peer.cast("leavePlace");
    this.#place = "none";
  }

  isPrepared(): boolean {
    return this.session.conversation.history !== null && this.session.toolbox.attaching === null;
  }

  prepare(): Promise<Step> {
    return this.#attempt(async () => {
      this.detail = "its history";
      await this.session.conversation.load();
      this.detail = "its MCP servers";
      await this.session.toolbox.attaching;
      return DONE;
    });
  }

  isOverTokenLimit(): boolean {
    const { conversation, config } = this.session;
    return (conversation.usage?.last.totalTokens ?? 0) >= Math.max(config.runtime.autoCompactTokenLimit, 1);
  }

  compact(): Promise<Step> {
    return this.#attempt(() => compactHistory(this).then(() => DONE));
  }

  sample(): Promise<Step> {
    return this.#attempt(async () => {
      this.session.conversation.updateContext(this.id);
      return (await admitInput(this)) && (await sampleReply(this)) ? GO_ON : DONE;
    });
  }

  runCall(call: CallItem, report: (activity: CallActivity) => void): Promise<void> {
    return new ToolCall(this, call, report).run();
  }

  hasNewInput(): boolean {
    return this.session.conversation.inbox.some((pending) => pending.kind === "input" || pending.wakes);
  }

  hasFinalChecks(): boolean {
    return this.#finalChecks.apply();
  }

  finish(): Promise<Step> {
    return this.#attempt(async () => ((await this.#finalChecks.pass()) ? DONE : GO_ON));
  }

  retryLimits(): { maxRetries: number; rateLimitPatienceMs: number } {
    const { config, spec } = this.session;
    const { provider, agents } = config.runtime;
    return {
      maxRetries: provider.streamMaxRetries,
      rateLimitPatienceMs: spec.thread.agent ? agents.rateLimitPatienceMs : 0,
    };
  }

  announceRetry(error: TurnError, delayMs: number): void {
    this.detail = `a retry in ${Math.round(delayMs)} ms, after: ${error.message}`;
    this.session.transcript.notify("error", { turnId: this.id, error, willRetry: true });
  }

  end(ending: TurnEnding): void {
    const { journal, transcript } = this.session;
    if (ending.status !== "completed") this.#breakOff(ending.status);
    this.session.toolbox.endTurn();
    this.leavePlace();
    const status = ending.status === "cutShort" ? "interrupted" : ending.status;
    const error = ending.status === "failed" ? ending.error : null;
    const end = { status, error, atMs: Date.now() };
    this.span?.end(error?.message ?? null, { "heddle.turn.status": status });
    journal.record({
      kind: "turnEnded",
      turnId: this.id,
      ...end,
      ...(ending.status === "cutShort" && { crashed: true }),
    });
    this.#reportToTree(
      error
        ? { errored: error.message }
        : status === "completed"
          ? { completed: this.answer?.text ?? null }
          : "interrupted",
    );
    journal.tell({ type: "status", status: { type: error ? "systemError" : "idle" }, turnId: null });
    if (error) transcript.notify("error", { turnId: this.id, error, willRetry: false });
    const items = this.answer && status === "completed" ? [this.answer] : [];
    transcript.notify("turn/completed", {
      turn: { ...turnOf(this.id, this.#startedAtMs, end), items, itemsView: "summary" },
    });
  }

  abort(): void {
    this.#controller.abort();
  }

  /** Stops all that the turn started. Input that was acknowledged joins the history, though no model has seen it. */
  #breakOff(why: "interrupted" | "failed" | "cutShort"): void {
    const { conversation, journal } = this.session;
    this.abort();
    for (const call of this.calls) call.cutShort();
    // Mail waits for the next turn, unless it is a task that would start this one again.
    const late = conversation.inbox.findLastIndex(
      (pending) => pending.kind === "input" || (pending.wakes && why !== "cutShort"),
    );
    if (late >= 0 && conversation.history) conversation.updateContext(this.id);
    for (let count = 0; count <= late; count++) conversation.deliver(this.id);
    if (why === "interrupted") conversation.addItems(this.id, [TURN_ABORTED]);
    journal.tell({ type: "spent", tokens: conversation.tokens });
  }

  /** A subagent's answer is committed with the end of its turn, so a crash loses neither or both. */
  #reportToTree(status: AgentStatus): void {
    const { journal, spec } = this.session;
    journal.tell({ type: "turnEnded", status });
    if (!spec.thread.agent) return;
    journal.set({ agentStatus: status });
    const letter = finalAnswer(spec.thread, status, this.#finalChecks.postscript);
    if (!letter) return;
    journal.send(letter);
    journal.tell({ type: "letter", letter, completesTask: typeof status === "object" && "completed" in status });
  }

  async #attempt(work: () => Promise<Step>): Promise<Step> {
    try {
      return await work();
    } catch (error) {
      if (this.signal.aborted) return DONE;
      if (error instanceof ModelError) {
        const { info, retryable, rateLimited = false, retryAfterMs = null } = error.failure;
        return { type: "failed", error: turnError(error.message, info), retryable, rateLimited, retryAfterMs };
      }
      if (!(error instanceof HeddleError)) throw error;
      const info = error.code === "limit_reached" ? "sessionBudgetExceeded" : "other";
      return {
        type: "failed",
        error: turnError(error.message, info),
        retryable: false,
        rateLimited: false,
        retryAfterMs: null,
      };
    }
  }
}
