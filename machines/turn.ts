// The `Running` state of a session: one turn. Leaving this state is what ends the turn and all that it started.
import { not } from "xstate";
import { crash, input, type Setback, type Step, sessionSetup, type TurnEnding } from "./session-setup.ts";

type Ended = { event: { output: Step } };

const result = ({ event }: Ended): Step => event.output;
const failed = { type: "failed", params: result } as const;
const goesOn = { type: "goesOn", params: result } as const;
const setback = ({ event }: Ended): Setback => event.output as Setback;

const endAs = <Params>(params: Params) =>
  ({ target: "#idle", actions: [{ type: "endTurn", params }, "forgetTurn"] }) as const;

const complete = endAs<TurnEnding>({ status: "completed" });
const fail = {
  guard: failed,
  ...endAs((ended: Ended): TurnEnding => ({ status: "failed", error: setback(ended).error })),
};
const retry = {
  guard: { type: "mayRetry", params: setback },
  target: "Retrying",
  actions: { type: "planRetry", params: setback },
} as const;

const whileCallsAre = (params: "running" | "approval" | "agents") =>
  sessionSetup.createStateConfig({
    entry: "leavePlaceIfAllWait",
    always: { guard: not({ type: "callsAre", params }), target: "Choosing" },
    on: {
      "call.changed": { actions: ["noteCall", "leavePlaceIfAllWait"] },
      "call.ended": { actions: ["dropCall", "startCalls", "leavePlaceIfAllWait"] },
    },
  });

export const running = sessionSetup.createStateConfig({
  initial: "Choosing",
  entry: ["beginTurn"],
  exit: "stopCalls",
  on: {
    "turn.interrupt": endAs<TurnEnding>({ status: "interrupted" }),
    shutdown: { ...endAs<TurnEnding>({ status: "cutShort" }), target: "#shuttingDown" },
    // Calls belong to the turn, not to one request, so they run side by side and outlast a retried stream.
    "call.made": { actions: "startCalls" },
    "call.changed": { actions: "noteCall" },
    "call.ended": { actions: ["dropCall", "startCalls"] },
  },
  states: {
    Choosing: {
      description: "Passed through at once: picks the next step.",
      always: [
        { guard: { type: "callsAre", params: "approval" }, target: "AwaitingApproval" },
        { guard: { type: "callsAre", params: "running" }, target: "RunningTools" },
        { guard: { type: "callsAre", params: "agents" }, target: "AwaitingAgents" },
        { guard: "needsPlace", target: "Queued" },
        { guard: "needsPreparing", target: "Preparing" },
        { guard: "needsCompacting", target: "Compacting" },
        { target: "Sampling" },
      ],
    },
    Queued: {
      invoke: { id: "takePlace", src: "takePlace", input, onDone: "Choosing", onError: crash },
    },
    Preparing: {
      invoke: { id: "prepare", src: "prepare", input, onDone: [fail, { target: "Choosing" }], onError: crash },
    },
    Compacting: {
      invoke: {
        id: "compact",
        src: "compact",
        input,
        onDone: [
          retry,
          fail,
          { guard: not("onlyCompacts"), target: "Choosing", actions: ["resetRetry", "goOnToAnswer"] },
          complete,
        ],
        onError: crash,
      },
    },
    Sampling: {
      invoke: {
        id: "sample",
        src: "sample",
        input,
        onDone: [
          retry,
          fail,
          { guard: goesOn, target: "Choosing", actions: "resetRetry" },
          { guard: "hasNewInput", target: "Choosing", actions: "resetRetry" },
          { guard: "hasFinalChecks", target: "Finishing", actions: "resetRetry" },
          complete,
        ],
        onError: crash,
      },
    },
    Retrying: {
      entry: "leavePlace",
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
