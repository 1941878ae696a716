// The names that the session's chart uses: its events, guards, actions and child actors.
import { assertEvent, assign, cancel, enqueueActions, fromCallback, fromPromise, setup, stopChild } from "xstate";
import type { CallItem } from "../src/protocol/model-items.ts";
import { mayRetry, NO_RETRIES, nextRetry, type Retries } from "./retry-policy.ts";
import type {
  CallActivity,
  CallResult,
  SessionEffects,
  Step,
  StepFailure,
  TurnEffects,
  TurnEnding,
  TurnPlan,
} from "./session-effects.ts";

export interface SessionInput {
  effects: SessionEffects;
  /** A turn that a crash cut short. */
  unfinished: TurnPlan | null;
}

export interface SessionContext extends SessionInput {
  turn: TurnEffects | null;
  goal: TurnPlan["goal"];
  slot: "none" | "requested" | "held";
  calls: Record<string, CallActivity>;
  callsStarted: number;
  /** The replies that the model has given; null until it is first asked, which is when the turn's time starts. */
  steps: number | null;
  retries: Retries;
  /** Since the model last answered: the changes made to its request, and the compactions that overflows forced. */
  amendments: number;
  overflows: number;
  mustCompact: boolean;
  ending: TurnEnding;
  failure: unknown;
}

export type SessionEvent =
  | { type: "registered" | "hibernate" | "touched" | "mail.arrived" | "shutdown" }
  | { type: "turn.continue" | "turn.interrupt" | "turn.timedOut" | "turn.stopped" | "call.made" }
  | { type: "fault"; error: unknown }
  | { type: "turn.start"; plan: TurnPlan }
  | { type: "call.changed"; id: string; activity: CallActivity }
  | { type: "call.ended"; id: string; result: CallResult };

const ANSWERED = { retries: NO_RETRIES, amendments: 0, overflows: 0 };

export const NO_TURN: Omit<SessionContext, keyof SessionInput | "failure"> = {
  ...ANSWERED,
  turn: null,
  goal: "answer",
  slot: "none",
  calls: {},
  callsStarted: 0,
  steps: null,
  mustCompact: false,
  ending: { status: "completed" },
};

const ANSWER: TurnPlan = { goal: "answer", outputSchema: null };
/** Further calls wait their turn. Each event copies the table of those that run, so it must not grow without bound. */
const MAX_CALLS_AT_ONCE = 256;
const MAX_AMENDMENTS = 16;
const MAX_OVERFLOWS = 3;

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

/** A client's tool counts as waiting: it may itself be waiting for subagents, which would then wait for this slot. */
function allWait(calls: SessionContext["calls"]): boolean {
  const activities = Object.values(calls);
  return activities.length > 0 && !activities.includes("running");
}

const step = <Result>(run: (context: SessionContext, signal: AbortSignal) => Promise<Result>) =>
  fromPromise<Result, SessionContext>(({ input, signal }) => run(input, signal));

const toolCall = fromCallback<SessionEvent, { id: string; call: CallItem; turn: TurnEffects }>(
  ({ input, sendBack }) => {
    const { id, call, turn } = input;
    // A call that has ended is not aborted, since a command that it started may live on.
    let running: AbortController | null = new AbortController();
    turn
      .runCall(call, (activity) => sendBack({ type: "call.changed", id, activity }), running.signal)
      .then(
        (result) => {
          running = null;
          sendBack({ type: "call.ended", id, result });
        },
        (error: unknown) => sendBack({ type: "fault", error }),
      );
    return () => running?.abort();
  },
);

export const input = ({ context }: { context: SessionContext }): SessionContext => context;

export const crash = { target: "#failed", actions: "keepFailure" } as const;

export const sessionSetup = setup({
  types: {} as { context: SessionContext; events: SessionEvent; input: SessionInput; tags: "waitsOnCalls" },
  actors: {
    configure: step(({ effects }) => effects.configure()),
    create: step(({ effects }) => effects.create()),
    close: step(({ effects }) => effects.close()),
    acquireSlot: step((context) => turnIn(context).acquireSlot()),
    prepare: step((context, signal) => turnIn(context).prepare(signal)),
    compact: step((context, signal) => turnIn(context).compact(context.overflows > 0, signal)),
    sample: step((context, signal) => turnIn(context).sample(signal)),
    finish: step((context, signal) => turnIn(context).finish(signal)),
    toolCall,
  },
  guards: {
    canHibernate: ({ context }) => context.effects.canHibernate(),
    hasWakingMail: ({ context }) => context.effects.hasWakingMail(),
    hasUnfinishedTurn: ({ context }) => context.unfinished !== null,
    callsAre: ({ context }, wanted: CallActivity) => summaryOf(context.calls) === wanted,
    outOfSteps: ({ context }) =>
      (context.steps ?? 0) >= (turnIn(context).limits().maxSteps ?? Number.POSITIVE_INFINITY),
    needsSlot: ({ context }) => context.slot !== "held" && turnIn(context).needsSlot(),
    needsPreparing: ({ context }) => !turnIn(context).isPrepared(),
    needsCompacting: ({ context }) => context.mustCompact || turnIn(context).isOverTokenLimit(),
    onlyCompacts: ({ context }) => context.goal === "compact" && !turnIn(context).hasNewInput(),
    hasNewInput: ({ context }) => turnIn(context).hasNewInput(),
    hasFinalChecks: ({ context }) => turnIn(context).hasFinalChecks(),
    isCompleted: ({ context }) => context.ending.status === "completed",
    isCutShort: ({ context }) => context.ending.status === "cutShort",
    failed: (_, { type }: Step) => type === "failed",
    goesOn: (_, { type }: Step) => type === "goOn",
    mayRetry: ({ context }, step: Step) =>
      step.type === "failed" && mayRetry(context.retries, step, turnIn(context).retryLimits()),
    mayAmend: ({ context }, { type }: Step) =>
      type === "failed" && context.amendments < MAX_AMENDMENTS && turnIn(context).canAmend(),
    overflowed: ({ context }, step: Step) =>
      step.type === "failed" &&
      step.error.codexErrorInfo === "contextWindowExceeded" &&
      context.overflows < MAX_OVERFLOWS &&
      turnIn(context).canCompact(),
  },
  delays: {
    backoff: ({ context }) => context.retries.delayMs,
  },
  actions: {
    announce: ({ context }) => context.effects.announce(),
    countAsIdle: ({ context }) => context.effects.countAsIdle(true),
    countAsBusy: ({ context }) => context.effects.countAsIdle(false),
    hibernate: ({ context }) => context.effects.hibernate(),
    keepFailure: assign({ failure: ({ event }) => ("error" in event ? event.error : undefined) }),
    planTurn: assign(({ context, event }) => {
      const plan =
        event.type === "turn.start" ? event.plan : (event.type === "turn.continue" && context.unfinished) || ANSWER;
      const { goal } = plan;
      return { turn: context.effects.newTurn(plan), goal, mustCompact: goal === "compact", unfinished: null };
    }),
    beginTurn: ({ context }) => turnIn(context).begin(),
    planEnding: assign({ ending: (_, ending: TurnEnding) => ending }),
    // XState stops child actors after a transition's actions, and delivers a sent event after that. A turn that has
    // completed has none left.
    awaitStoppedWork: enqueueActions(({ context, self, enqueue }) => {
      if (context.ending.status !== "completed") enqueue.sendTo(self, { type: "turn.stopped" });
    }),
    endTurn: ({ context }) => turnIn(context).end(context.ending),
    forgetTurn: assign(NO_TURN),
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
        return { ...context.calls, [event.id]: event.activity };
      },
    }),
    endCall: enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, "call.ended");
      const { [event.id]: _, ...calls } = context.calls;
      enqueue(() => turnIn(context).recordOutput(event.result));
      enqueue.assign({ calls });
      enqueue(stopChild(event.id));
    }),
    stopCalls: enqueueActions(({ context, enqueue }) => {
      for (const id of Object.keys(context.calls)) enqueue(stopChild(id));
    }),
    requestSlot: assign({ slot: "requested" }),
    holdSlot: assign({ slot: "held" }),
    releaseSlot: enqueueActions(({ context, enqueue }, when: "now" | "ifAllCallsWait") => {
      if (context.slot === "none" || (when === "ifAllCallsWait" && !allWait(context.calls))) return;
      enqueue(() => turnIn(context).releaseSlot());
      enqueue.assign({ slot: "none" });
    }),
    settleTokens: ({ context }) => turnIn(context).settleTokens(),
    planRetry: enqueueActions(({ context, enqueue }, failure: StepFailure) => {
      const turn = turnIn(context);
      const retries = nextRetry(context.retries, failure, turn.retryLimits());
      enqueue.assign({ retries });
      enqueue(() => turn.noteRetry(failure.error, retries.delayMs, retries.silent === 0));
    }),
    amend: enqueueActions(({ context, enqueue }) => {
      enqueue(() => turnIn(context).amend());
      enqueue.assign({ amendments: context.amendments + 1 });
    }),
    planCompaction: assign({ mustCompact: true, overflows: ({ context }) => context.overflows + 1 }),
    noteCompaction: assign({ mustCompact: false, goal: "answer", retries: NO_RETRIES }),
    noteAnswer: assign(({ context }) => ({ ...ANSWERED, steps: (context.steps ?? 0) + 1 })),
    startClock: enqueueActions(({ context, enqueue }) => {
      if (context.steps !== null) return;
      enqueue.assign({ steps: 0 });
      const delay = turnIn(context).limits().timeoutMs;
      if (delay) enqueue.raise({ type: "turn.timedOut" }, { id: "timeout", delay });
    }),
    stopClock: cancel("timeout"),
  },
});
