// What the session's chart asks of the world. Effects arrive as the machine's input, so that thousands of sessions
// share one machine. Each signal is XState's own, and aborts when the chart leaves the state that started the work.
import type { TurnError } from "../src/protocol/items.ts";
import type { CallItem, JsonSchema, ToolOutput } from "../src/protocol/model-items.ts";
import type { TurnLimits } from "../src/protocol/runtime.ts";
import type { Retryable, RetryLimits } from "./retry-policy.ts";

export interface TurnPlan {
  goal: "answer" | "compact" | "continue";
  outputSchema: JsonSchema | null;
}

export type TurnEnding =
  | { status: "completed" | "interrupted" }
  | { status: "failed"; error: TurnError }
  /** The session is closing under it; nobody chose to stop this turn. */
  | { status: "cutShort" };

export interface StepFailure extends Retryable {
  type: "failed";
  error: TurnError;
}

/** How a step of a turn went. A failure that users can meet is a result; a thrown error is a bug and ends the session. */
export type Step = { type: "done" | "goOn" } | StepFailure;

export type CallActivity = "running" | "approval" | "agents" | "client";

export interface CallResult {
  call: CallItem;
  output: ToolOutput;
  /** The user refused the call and wants the turn stopped. */
  interruptsTurn: boolean;
}

export interface TurnEffects {
  /** Every call that the model has made in this turn. */
  readonly callsMade: readonly CallItem[];
  begin(): void;
  /** A subagent must hold one of its tree's slots to call the model. */
  needsSlot(): boolean;
  acquireSlot(): Promise<void>;
  releaseSlot(): void;
  isPrepared(): boolean;
  prepare(signal: AbortSignal): Promise<Step>;
  isOverTokenLimit(): boolean;
  canCompact(): boolean;
  compact(afterOverflow: boolean, signal: AbortSignal): Promise<Step>;
  sample(signal: AbortSignal): Promise<Step>;
  /** Gives back the tokens that a request has reserved and not used. */
  settleTokens(): void;
  /** Whether a change to the request that has just been turned down may get it accepted. */
  canAmend(): boolean;
  amend(): void;
  runCall(call: CallItem, report: (activity: CallActivity) => void, signal: AbortSignal): Promise<CallResult>;
  recordOutput(result: CallResult): void;
  hasNewInput(): boolean;
  hasFinalChecks(): boolean;
  finish(signal: AbortSignal): Promise<Step>;
  limits(): TurnLimits;
  retryLimits(): RetryLimits;
  noteRetry(error: TurnError, delayMs: number, announce: boolean): void;
  end(ending: TurnEnding): void;
}

export interface SessionEffects {
  configure(): Promise<void>;
  create(): Promise<void>;
  announce(): void;
  newTurn(plan: TurnPlan): TurnEffects;
  hasWakingMail(): boolean;
  /** An idle session's history counts against its worker's memory budget. */
  countAsIdle(idle: boolean): void;
  canHibernate(): boolean;
  hibernate(): void;
  close(): Promise<void>;
}
