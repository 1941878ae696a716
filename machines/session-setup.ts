// The names that the session's chart uses: its events, guards, actions and child actors.
// Effects arrive as the machine's input, so that thousands of sessions share one machine.
import { assertEvent, assign, enqueueActions, fromCallback, fromPromise, setup, stopChild } from "xstate";
import type { TurnError } from "../src/protocol/items.ts";
import type { CallItem, JsonSchema } from "../src/protocol/model-items.ts";

export interface TurnPlan {
  goal: "answer" | "compact" | "continue";
  outputSchema: JsonSchema | null;
}

export type TurnEnding =
  | { status: "completed" | "interrupted" }
  | { status: "failed"; error: TurnError }
  /** The session is closing under it; nobody chose to stop this turn. */
  | { status: "cutShort" };

export interface Setback {
  type: "failed";
  error: TurnError;
  retryable: boolean;
  rateLimited: boolean;
  retryAfterMs: number | null;
}

/** How a step of a turn went. A failure that users can meet is a result; a thrown error is a bug and ends the session. */
export type Step = { type: "done" | "goOn" } | Setback;

export type CallActivity = "running" | "approval" | "agents" | "client";

export interface TurnEffects {
  /** Every call that the model has made in this turn. */
  readonly callsMade: readonly CallItem[];
  begin(): void;
  hasPlace(): boolean;
  takePlace(): Promise<void>;
  leavePlace(): void;
  isPrepared(): boolean;
  prepare(): Promise<Step>;
  isOverTokenLimit(): boolean;
  compact(): Promise<Step>;
  sample(): Promise<Step>;
  runCall(call: CallItem, report: (activity: CallActivity) => void): Promise<void>;
  hasNewInput(): boolean;
  hasFinalChecks(): boolean;
  finish(): Promise<Step>;
  retryLimits(): { maxRetries: number; rateLimitPatienceMs: number };
  announceRetry(error: TurnError, delayMs: number): void;
  end(ending: TurnEnding): void;
}

export interface SessionEffects {
  configure(): Promise<void>;
  create(): Promise<void>;
  announce(): void;
  newTurn(plan: TurnPlan): TurnEffects;
  hasWakingMail(): boolean;
  canHibernate(): boolean;
  hibernate(): void;
  close(): Promise<void>;
}

export interface SessionInput {
  effects: SessionEffects;
  /** A turn that a crash cut short. */
  unfinished: TurnPlan | null;
}

export interface SessionContext extends SessionInput {
  turn: TurnEffects | null;
  goal: TurnPlan["goal"];
  calls: Record<string, CallActivity>;
  callsStarted: number;
  /** Failed attempts since the model last answered, and how long they have been waited out. */
  retry: { count: number; delayMs: number; waitedMs: number };
  failure: unknown;
}

export type SessionEvent =
  | { type: "registered" | "hibernate" | "turn.continue" | "turn.interrupt" | "mail.arrived" }
  | { type: "shutdown" | "call.made" }
  | { type: "fault"; error: unknown }
  | { type: "turn.start"; plan: TurnPlan }
  | { type: "call.changed"; id: string; activity: CallActivity }
  | { type: "call.ended"; id: string };

export const NO_RETRY: SessionContext["retry"] = { count: 0, delayMs: 0, waitedMs: 0 };
const ANSWER: TurnPlan = { goal: "answer", outputSchema: null };
/** Further calls wait their turn. Each event copies the table of those that run, so it must not grow without bound. */
const MAX_CALLS_AT_ONCE = 256;
const FIRST_BACKOFF_MS = 200;
const MAX_BACKOFF_MS = 30_000;

export function turnIn({ turn }: SessionContext): TurnEffects {
  if (!turn) throw new Error("No turn is running.");
  return turn;
}

/** The one thing that best says what a turn's calls are waiting on. */
function summaryOf(calls: SessionContext["calls"]): Exclude<CallActivity, "client"> | null {
  const activities = Object.values(calls);
  if (activities.length === 0) return null;
  if (activities.includes("approval")) return "approval";
  return activities.every((activity) => activity === "agents") ? "agents" : "running";
}

const step = <Result>(run: (context: SessionContext) => Promise<Result>) =>
  fromPromise<Result, SessionContext>(({ input }) => run(input));

export const input = ({ context }: { context: SessionContext }): SessionContext => context;

export const crash = { target: "#failed", actions: "keepFailure" } as const;

export const sessionSetup = setup({
  types: {} as { context: SessionContext; events: SessionEvent; input: SessionInput },
  actors: {
    configure: step(({ effects }) => effects.configure()),
    create: step(({ effects }) => effects.create()),
    close: step(({ effects }) => effects.close()),
    takePlace: step((context) => turnIn(context).takePlace()),
    prepare: step((context) => turnIn(context).prepare()),
    compact: step((context) => turnIn(context).compact()),
    sample: step((context) => turnIn(context).sample()),
    finish: step((context) => turnIn(context).finish()),
    toolCall: fromCallback<SessionEvent, { id: string; call: CallItem; turn: TurnEffects }>(({ input, sendBack }) => {
      const { id, call, turn } = input;
      turn
        .runCall(call, (activity) => sendBack({ type: "call.changed", id, activity }))
        .then(
          () => sendBack({ type: "call.ended", id }),
          (error: unknown) => sendBack({ type: "fault", error }),
        );
    }),
  },
  guards: {
    canHibernate: ({ context }) => context.effects.canHibernate(),
    hasWakingMail: ({ context }) => context.effects.hasWakingMail(),
    hasUnfinishedTurn: ({ context }) => context.unfinished !== null,
    callsAre: ({ context }, wanted: CallActivity) => summaryOf(context.calls) === wanted,
    needsPlace: ({ context }) => !turnIn(context).hasPlace(),
    needsPreparing: ({ context }) => !turnIn(context).isPrepared(),
    needsCompacting: ({ context }) => context.goal === "compact" || turnIn(context).isOverTokenLimit(),
    onlyCompacts: ({ context }) => context.goal === "compact" && !turnIn(context).hasNewInput(),
    hasNewInput: ({ context }) => turnIn(context).hasNewInput(),
    hasFinalChecks: ({ context }) => turnIn(context).hasFinalChecks(),
    failed: (_, { type }: Step) => type === "failed",
    goesOn: (_, { type }: Step) => type === "goOn",
    mayRetry: ({ context }, { retryable, rateLimited }: Setback) => {
      const { maxRetries, rateLimitPatienceMs } = turnIn(context).retryLimits();
      return (
        (retryable && context.retry.count < maxRetries) || (rateLimited && context.retry.waitedMs < rateLimitPatienceMs)
      );
    },
  },
  delays: {
    backoff: ({ context }) => context.retry.delayMs,
  },
  actions: {
    announce: ({ context }) => context.effects.announce(),
    hibernate: ({ context }) => context.effects.hibernate(),
    keepFailure: assign({ failure: ({ event }) => ("error" in event ? event.error : undefined) }),
    planTurn: assign(({ context, event }) => {
      const plan =
        event.type === "turn.start" ? event.plan : (event.type === "turn.continue" && context.unfinished) || ANSWER;
      return {
        turn: context.effects.newTurn(plan),
        goal: plan.goal,
        callsStarted: 0,
        retry: NO_RETRY,
        unfinished: null,
      };
    }),
    beginTurn: ({ context }) => turnIn(context).begin(),
    endTurn: ({ context }, ending: TurnEnding) => turnIn(context).end(ending),
    forgetTurn: assign({ turn: null }),
    startCalls: enqueueActions(({ context, enqueue }) => {
      const turn = turnIn(context);
      const room = MAX_CALLS_AT_ONCE - Object.keys(context.calls).length;
      const calls = { ...context.calls };
      let { callsStarted } = context;
      for (const call of turn.callsMade.slice(callsStarted, callsStarted + room)) {
        const id = `call${callsStarted++}`;
        calls[id] = "running";
        enqueue.spawnChild("toolCall", { id, input: { id, call, turn } });
      }
      enqueue.assign({ calls, callsStarted });
    }),
    noteCall: assign({
      calls: ({ context, event }) => {
        assertEvent(event, "call.changed");
        return event.id in context.calls ? { ...context.calls, [event.id]: event.activity } : context.calls;
      },
    }),
    dropCall: enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, "call.ended");
      const { [event.id]: _, ...calls } = context.calls;
      enqueue.assign({ calls });
      enqueue(stopChild(event.id));
    }),
    stopCalls: enqueueActions(({ context, enqueue }) => {
      for (const id of Object.keys(context.calls)) enqueue(stopChild(id));
      enqueue.assign({ calls: {} });
    }),
    leavePlace: ({ context }) => turnIn(context).leavePlace(),
    // A client's tool may itself be waiting for subagents, which would then wait for this place.
    leavePlaceIfAllWait: ({ context }) => {
      const activities = Object.values(context.calls);
      if (activities.length > 0 && !activities.includes("running")) turnIn(context).leavePlace();
    },
    planRetry: enqueueActions(({ context, enqueue }, { error, retryAfterMs }: Setback) => {
      const { count, waitedMs } = context.retry;
      // The jitter keeps agents that failed together from coming back together.
      const backoffMs = Math.min(FIRST_BACKOFF_MS * 2 ** count, MAX_BACKOFF_MS) * (0.75 + Math.random() / 2);
      const delayMs = Math.max(retryAfterMs ?? 0, backoffMs);
      enqueue.assign({ retry: { count: count + 1, delayMs, waitedMs: waitedMs + delayMs } });
      enqueue(() => turnIn(context).announceRetry(error, delayMs));
    }),
    resetRetry: assign({ retry: NO_RETRY }),
    goOnToAnswer: assign({ goal: "answer" }),
  },
});
