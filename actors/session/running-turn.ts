// The effects of one turn. The chart decides which runs when; none of them decides what comes next.
import type { RetryLimits } from "../../machines/retry-policy.ts";
import type {
  CallActivity,
  CallResult,
  Step,
  TurnEffects,
  TurnEnding,
  TurnPlan,
} from "../../machines/session-effects.ts";
import { finalAnswer } from "../../src/model/conversation/mail.ts";
import { ModelError } from "../../src/model/types.ts";
import type { AgentStatus } from "../../src/protocol/agents.ts";
import { HeddleError } from "../../src/protocol/errors.ts";
import { type Turn, type TurnError, turnError, turnOf } from "../../src/protocol/items.ts";
import { annotated, endOfTurn, type Pending } from "../../src/protocol/log.ts";
import { type CallItem, type JsonSchema, outputFor, textMessage } from "../../src/protocol/model-items.ts";
import type { TurnLimits } from "../../src/protocol/runtime.ts";
import { cancellable } from "../../src/support/cancellable.ts";
import { uuid } from "../../src/support/uuid.ts";
import { FinalChecks } from "./final-checks.ts";
import { Compactor } from "./model/compactor.ts";
import type { ModelLink } from "./model/model-link.ts";
import { Sampler } from "./model/sampler.ts";
import type { SessionParts, TurnParts } from "./parts.ts";
import { RemoteSpan } from "./remote-span.ts";
import { ToolCall } from "./tool-call.ts";
import { admitInput } from "./turn-hooks.ts";

const CONTINUE_NOTE = textMessage(
  "developer",
  "The server restarted in the middle of the last turn. Carry on from where it stopped, without repeating what is done.",
);

const DONE: Step = { type: "done" };
const GO_ON: Step = { type: "goOn" };

/** A failure that users can meet becomes a result for the chart. Anything else is a bug, and is thrown on. */
function failedStep(error: unknown): Step {
  if (error instanceof ModelError)
    return { ...error.failure, type: "failed", error: turnError(error.message, error.failure.info) };
  if (!(error instanceof HeddleError)) throw error;
  return {
    type: "failed",
    error: turnError(error.message, error.code === "limit_reached" ? "sessionBudgetExceeded" : "other"),
  };
}

export class RunningTurn implements TurnEffects, TurnParts {
  readonly id = uuid();
  readonly session: SessionParts & { readonly model: ModelLink };
  readonly outputSchema: JsonSchema | null;
  readonly calls = new Set<ToolCall>();
  detail: string | null = null;
  span: RemoteSpan | undefined;
  /** What is left to do of carrying on a turn that was cut short: making its unapproved calls again, then telling the model. */
  #resuming: "calls" | "note" | null;
  readonly #startedAtMs = Date.now();
  readonly #sampler: Sampler;
  readonly #compactor = new Compactor(this);
  readonly #finalChecks: FinalChecks;

  constructor(session: RunningTurn["session"], { goal, outputSchema }: TurnPlan) {
    this.session = session;
    this.#resuming = goal === "continue" ? "calls" : null;
    this.outputSchema = outputSchema ?? session.spec.thread.agent?.outputSchema ?? null;
    this.#sampler = new Sampler(this);
    this.#finalChecks = new FinalChecks(this, this.#sampler);
  }

  get callsMade(): readonly CallItem[] {
    return this.#sampler.callsMade;
  }

  get view(): Turn {
    return turnOf(this.id, this.#startedAtMs);
  }

  begin(): void {
    const { session, id: turnId, outputSchema } = this;
    const { journal, transcript } = session;
    session.model.forgetProfile();
    if (session.spec.traced) {
      const attributes = {
        "gen_ai.conversation.id": session.spec.thread.id,
        "gen_ai.agent.name": session.agentPath,
        "heddle.turn.id": turnId,
      };
      this.span = new RemoteSpan(session.peer).child("turn", attributes);
    }
    journal.record({ kind: "turnStarted", turnId, atMs: this.#startedAtMs, ...(outputSchema && { outputSchema }) });
    journal.emit({ type: "status", status: { type: "active", activeFlags: [] }, turnId });
    // A subagent names its tree and path, since a client can get its events before the event of its spawn.
    const { agent, sessionId: rootThreadId } = session.spec.thread;
    transcript.notify("turn/started", {
      turn: this.view,
      agent: agent ? { rootThreadId, path: session.agentPath } : undefined,
    });
    if (!this.#resuming) session.closeRequests();
  }

  needsSlot(): boolean {
    return this.session.spec.queued;
  }

  acquireSlot(): Promise<void> {
    this.detail = "a free slot among its tree's running agents";
    return this.session.peer.call("acquireSlot");
  }

  releaseSlot(): void {
    this.session.peer.cast("releaseSlot");
  }

  isPrepared(): boolean {
    const { conversation, toolbox, model } = this.session;
    return (
      this.#resuming !== "calls" && conversation.history !== null && toolbox.attaching === null && model.hasProfile()
    );
  }

  prepare(signal: AbortSignal): Promise<Step> {
    const { conversation, toolbox, model } = this.session;
    return this.#step(async () => {
      this.detail = "its history";
      await cancellable(conversation.load(), signal);
      this.detail = "its MCP servers";
      await cancellable(toolbox.attaching, signal);
      this.detail = `the server of ${model.model} to describe it`;
      await cancellable(model.learnProfile(), signal);
      if (this.#resuming === "calls") {
        this.#resuming = "note";
        const calls = conversation.loaded.unapprovedCalls();
        // Under today's settings a call may need no approval, and then a second crash must not repeat it.
        for (const { call_id: callId } of calls) conversation.add(null, annotated({ type: "mayRun", callId }));
        this.#sampler.makeCalls(calls, model);
      }
      return DONE;
    });
  }

  isOverTokenLimit(): boolean {
    return this.#compactor.isDue(this.session.model);
  }

  canCompact(): boolean {
    return this.session.conversation.loaded.conversationIndexes().length > 1;
  }

  compact(afterOverflow: boolean, signal: AbortSignal): Promise<Step> {
    return this.#step(async () => {
      await this.#compactor.compact(this.session.model, afterOverflow, signal);
      this.#sampler.reset();
      return DONE;
    });
  }

  sample(signal: AbortSignal): Promise<Step> {
    const { conversation, model } = this.session;
    return this.#step(async () => {
      if (this.#resuming) conversation.addItems(this.id, [CONTINUE_NOTE]);
      this.#resuming = null;
      conversation.updateContext(this.id);
      this.#sampler.updateEffort(model);
      if (!(await admitInput(this, signal))) return DONE;
      const madeCalls = await this.#sampler.sample(model, signal);
      this.#compactor.noteReply(model);
      return madeCalls ? GO_ON : DONE;
    });
  }

  settleTokens(): void {
    this.session.journal.emit({ type: "spent", spending: this.session.conversation.spending });
  }

  canAmend(): boolean {
    return this.#sampler.amender.next !== undefined;
  }

  amend(): void {
    this.#sampler.amender.apply();
  }

  runCall(item: CallItem, report: (activity: CallActivity) => void, signal: AbortSignal): Promise<CallResult> {
    const call = new ToolCall(this, item, report, signal);
    this.calls.add(call);
    return call.run(this.#sampler.maxOutputChars).finally(() => this.calls.delete(call));
  }

  recordOutput({ call, output }: CallResult): void {
    this.session.conversation.addItems(this.id, [outputFor(call, output)]);
  }

  hasNewInput(): boolean {
    return this.session.conversation.inbox.some((pending) => pending.kind === "input" || pending.wakes);
  }

  hasFinalChecks(): boolean {
    return this.#finalChecks.apply();
  }

  finish(signal: AbortSignal): Promise<Step> {
    return this.#step(async () => ((await this.#finalChecks.pass(signal)) ? DONE : GO_ON));
  }

  limits(): TurnLimits {
    const { config, spec } = this.session;
    return { ...config.runtime.turnLimits, ...spec.thread.agent?.turnLimits };
  }

  retryLimits(): RetryLimits {
    const { config, spec } = this.session;
    const { provider, agents } = config.runtime;
    return {
      maxSilentRetries: provider.requestMaxRetries,
      maxRetries: provider.streamMaxRetries,
      rateLimitPatienceMs: spec.thread.agent ? agents.rateLimitPatienceMs : 0,
    };
  }

  noteRetry(error: TurnError, delayMs: number, announce: boolean): void {
    this.detail = `a retry in ${Math.round(delayMs)} ms, after: ${error.message}`;
    this.session.model.forgetProfile();
    if (announce) this.session.transcript.notify("error", { turnId: this.id, error, willRetry: true });
  }

  end(ending: TurnEnding): void {
    const { journal, transcript, conversation, toolbox } = this.session;
    const { answer } = this.#sampler;
    const cutShort = ending.status === "cutShort";
    const status = ending.status === "cutShort" ? "interrupted" : ending.status;
    const error = ending.status === "failed" ? ending.error : null;
    const end = { status, error, atMs: Date.now() };
    toolbox.endTurn();
    if (!cutShort) this.session.closeRequests();
    this.span?.end(error?.message ?? null, { "heddle.turn.status": status });
    const undelivered = this.#takeUndelivered(cutShort);
    conversation.record(
      this.id,
      endOfTurn({ turnId: this.id, ...end, ...(cutShort && { crashed: true }) }, { undelivered }),
    );
    this.#reportToTree(
      error ? { errored: error.message } : status === "completed" ? { completed: answer?.text ?? null } : "interrupted",
    );
    journal.emit({ type: "status", status: { type: error ? "systemError" : "idle" }, turnId: null });
    if (error) transcript.notify("error", { turnId: this.id, error, willRetry: false });
    const items = answer && status === "completed" ? [answer] : [];
    transcript.notify("turn/completed", {
      turn: { ...turnOf(this.id, this.#startedAtMs, end), items, itemsView: "summary" },
    });
  }

  /** The input that no model has seen. Mail waits for the next turn, unless it is a task that would start this one again. */
  #takeUndelivered(cutShort: boolean): Pending[] {
    const { conversation } = this.session;
    const count =
      conversation.inbox.findLastIndex((pending) => pending.kind === "input" || (pending.wakes && !cutShort)) + 1;
    if (count > 0 && conversation.history) conversation.updateContext(this.id);
    return conversation.take(count);
  }

  /** A subagent's answer is committed with the end of its turn, so a crash loses neither or both. */
  #reportToTree(status: AgentStatus): void {
    const { journal, spec } = this.session;
    journal.emit({ type: "turnEnded", status });
    if (!spec.thread.agent) return;
    journal.set({ agentStatus: status });
    const addressed = finalAnswer(spec.thread, status, this.#finalChecks.postscript);
    if (!addressed) return;
    journal.send(addressed);
    journal.emit({ type: "mail", addressed, completesTask: typeof status === "object" && "completed" in status });
  }

  #step(work: () => Promise<Step>): Promise<Step> {
    return work().catch(failedStep);
  }
}
