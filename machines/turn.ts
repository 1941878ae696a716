// The `Running` state of a session: one turn. Leaving a state is what cancels the work that it started.
import { not } from "xstate";
import { turnError } from "../src/protocol/items.ts";
import type { TurnLimits } from "../src/protocol/runtime.ts";
import type { Step, StepFailure, TurnEnding } from "./session-effects.ts";
import { crash, input, type SessionContext, type SessionEvent, sessionSetup, turnIn } from "./session-setup.ts";

type Done = { event: { output: Step } };

const result = ({ event }: Done): Step => event.output;
const failure = ({ event }: Done): StepFailure => event.output as StepFailure;
const goesOn = { type: "goesOn", params: result } as const;

const endAs = <Params>(params: Params) => ({ target: "#ending", actions: { type: "planEnding", params } }) as const;

const complete = endAs<TurnEnding>({ status: "completed" });
const fail = {
  guard: { type: "failed", params: result },
  ...endAs((done: Done): TurnEnding => ({ status: "failed", error: failure(done).error })),
} as const;
const pastLimit = (message: (limits: TurnLimits) => string) =>
  endAs(
    ({ context }: { context: SessionContext }): TurnEnding => ({
      status: "failed",
      error: turnError(message(turnIn(context).limits()), "sessionBudgetExceeded"),
    }),
  );
const retry = {
  guard: { type: "mayRetry", params: result },
  target: "Retrying",
  actions: { type: "planRetry", params: failure },
} as const;
const refusedByUser = {
  guard: ({ event }: { event: SessionEvent }) => event.type === "call.ended" && event.result.interruptsTurn,
  target: "#ending",
  actions: ["endCall", { type: "planEnding", params: { status: "interrupted" } }],
} as const;

const releaseSlot = { type: "releaseSlot", params: "now" } as const;
const releaseIdleSlot = { type: "releaseSlot", params: "ifAllCallsWait" } as const;

const whileCallsAre = (params: "running" | "approval" | "agents") =>
  sessionSetup.createStateConfig({
    tags: "waitsOnCalls",
    entry: releaseIdleSlot,
    always: { guard: not({ type: "callsAre", params }), target: "Choosing" },
    on: {
      "call.changed": { actions: ["noteCall", releaseIdleSlot] },
      "call.ended": [refusedByUser, { actions: ["endCall", "startCalls", releaseIdleSlot] }],
    },
  });

export const running = sessionSetup.createStateConfig({
  initial: "Choosing",
  entry: "beginTurn",
  exit: ["stopCalls", "stopClock"],
  on: {
    "turn.interrupt": endAs<TurnEnding>({ status: "interrupted" }),
    "turn.timedOut": pastLimit(({ timeoutMs }) => `The turn reached its timeout of ${Number(timeoutMs) / 1000} s.`),
    shutdown: endAs<TurnEnding>({ status: "cutShort" }),
    // Calls belong to the turn, not to one request, so they run side by side and outlast a retried stream.
    "call.made": { actions: "startCalls" },
    "call.changed": { actions: "noteCall" },
    "call.ended": [refusedByUser, { actions: ["endCall", "startCalls"] }],
  },
  states: {
    Choosing: {
      description: "Passed through at once: picks the next step.",
      always: [
        { guard: { type: "callsAre", params: "approval" }, target: "AwaitingApproval" },
        { guard: { type: "callsAre", params: "running" }, target: "RunningTools" },
        { guard: { type: "callsAre", params: "agents" }, target: "AwaitingAgents" },
        {
          guard: "outOfSteps",
          ...pastLimit(({ maxSteps }) => `The turn reached its max_steps of ${maxSteps} model calls.`),
        },
        { guard: "needsSlot", target: "Queued" },
        { guard: "needsPreparing", target: "Preparing" },
        { guard: "needsCompacting", target: "Compacting" },
        { target: "Sampling" },
      ],
    },
    Queued: {
      entry: "requestSlot",
      invoke: {
        id: "acquireSlot",
        src: "acquireSlot",
        input,
        onDone: { target: "Choosing", actions: "holdSlot" },
        onError: crash,
      },
    },
    Preparing: {
      invoke: { id: "prepare", src: "prepare", input, onDone: [fail, { target: "Choosing" }], onError: crash },
    },
    Compacting: {
      entry: "startClock",
      exit: "settleTokens",
      invoke: {
        id: "compact",
        src: "compact",
        input,
        onDone: [retry, fail, { guard: not("onlyCompacts"), target: "Choosing", actions: "noteCompaction" }, complete],
        onError: crash,
      },
    },
    Sampling: {
      entry: "startClock",
      exit: "settleTokens",
      invoke: {
        id: "sample",
        src: "sample",
        input,
        onDone: [
          retry,
          { guard: { type: "mayAmend", params: result }, target: "Choosing", actions: "amend" },
          { guard: { type: "overflowed", params: result }, target: "Choosing", actions: "planCompaction" },
          fail,
          { guard: goesOn, target: "Choosing", actions: "noteAnswer" },
          { guard: "hasNewInput", target: "Choosing", actions: "noteAnswer" },
          { guard: "hasFinalChecks", target: "Finishing", actions: "noteAnswer" },
          complete,
        ],
        onError: crash,
      },
    },
    Retrying: {
      entry: releaseSlot,
      after: { backoff: "Choosing" },
    },
    RunningTools: whileCallsAre("running"),
    AwaitingApproval: whileCallsAre("approval"),
    AwaitingAgents: whileCallsAre("agents"),
    Finishing: {
      invoke: {
        id: "finish",
        src: "finish",
        input,
        onDone: [fail, { guard: goesOn, target: "Choosing" }, { guard: "hasNewInput", target: "Choosing" }, complete],
        onError: crash,
      },
    },
  },
});

/** Every turn ends here, once the work that it started has been stopped. */
export const ending = sessionSetup.createStateConfig({
  id: "ending",
  entry: [releaseSlot, "awaitStoppedWork"],
  exit: ["endTurn", "forgetTurn"],
  always: { guard: "isCompleted", target: "#idle" },
  on: { "turn.stopped": [{ guard: "isCutShort", target: "#shuttingDown" }, { target: "#idle" }] },
});
