// Supervision of one worker thread: a worker that throws, exits or stops answering is replaced.
import { assertEvent, assign, fromCallback, setup } from "xstate";

export type HostEvent = { type: "heard" | "stop" } | { type: "exited"; reason: string };

export interface HostEffects {
  /** Starts a worker, and returns the function that ends it. */
  run(report: (event: HostEvent) => void): () => void;
  ping(): void;
  /** Ends the sessions that the worker held. */
  lose(reason: string): void;
}

interface HostInput {
  effects: HostEffects;
  unresponsiveMs: number;
}

// Missed beats are counted, not timed, so that a stall of the whole machine is not blamed on the worker.
const BEATS_PER_TIMEOUT = 5;
// A busy machine may take far longer to start a worker than a started one takes to answer.
const BOOT_TIMEOUT_MS = 60_000;
const MAX_BACKOFF_MS = 5000;

export const hostMachine = setup({
  types: {} as {
    input: HostInput;
    context: HostInput & { missedBeats: number; restarts: number; failedBoots: number };
    events: HostEvent;
  },
  actors: {
    worker: fromCallback<HostEvent, HostEffects>(({ input, sendBack }) => input.run(sendBack)),
  },
  guards: {
    isSilent: ({ context }) => context.missedBeats >= BEATS_PER_TIMEOUT,
    hasJustBooted: ({ context }) => context.failedBoots === 0,
  },
  delays: {
    beat: ({ context }) => context.unresponsiveMs / BEATS_PER_TIMEOUT,
    bootTimeout: BOOT_TIMEOUT_MS,
    backoff: ({ context }) => Math.min(25 * 2 ** context.failedBoots, MAX_BACKOFF_MS),
  },
  actions: {
    ping: ({ context }) => context.effects.ping(),
    lose: ({ context }, reason: string) => context.effects.lose(reason),
    missBeat: assign({ missedBeats: ({ context }) => context.missedBeats + 1 }),
    noteAlive: assign({ missedBeats: 0, failedBoots: 0 }),
    countRestart: assign({ restarts: ({ context }) => context.restarts + 1 }),
    countBoot: assign({ failedBoots: ({ context }) => context.failedBoots + 1 }),
  },
}).createMachine({
  id: "host",
  context: ({ input }) => ({ ...input, missedBeats: 0, restarts: 0, failedBoots: 0 }),
  initial: "Up",
  on: { stop: { target: ".Stopped", actions: { type: "lose", params: "was stopped" } } },
  states: {
    Up: {
      invoke: { id: "worker", src: "worker", input: ({ context }) => context.effects },
      initial: "Booting",
      on: {
        exited: {
          target: "Restarting",
          actions: {
            type: "lose",
            params: ({ event }) => {
              assertEvent(event, "exited");
              return event.reason;
            },
          },
        },
      },
      states: {
        Booting: {
          entry: ["countBoot", "ping"],
          on: { heard: { target: "Serving", actions: "noteAlive" } },
          after: { bootTimeout: { target: "#restarting", actions: { type: "lose", params: "did not start" } } },
        },
        Serving: {
          on: { heard: { actions: "noteAlive" } },
          after: {
            beat: [
              { guard: "isSilent", target: "#restarting", actions: { type: "lose", params: "stopped answering" } },
              { target: "Serving", reenter: true, actions: ["missBeat", "ping"] },
            ],
          },
        },
      },
    },
    Restarting: {
      id: "restarting",
      entry: "countRestart",
      always: { guard: "hasJustBooted", target: "Up" },
      after: { backoff: "Up" },
    },
    Stopped: { type: "final" },
  },
});
