// The manager: the registry's only writer, and the order in which a server shuts down.
import { assertEvent, fromPromise, setup } from "xstate";

/** A thread whose first session is configured, and which asks to be published under its id. */
export interface Candidate {
  isVacant(): boolean;
  publish(): void;
  refuse(reason: "duplicate" | "shuttingDown"): void;
}

export interface ManagerEffects {
  unpublish(threadId: string): void;
  /** Resolves once the starts and other requests in flight have been answered. */
  drain(): Promise<void>;
  closeSessions(): Promise<void>;
  release(): Promise<void>;
  reportBug(error: unknown): void;
}

export type ManagerEvent =
  | { type: "session.configured"; candidate: Candidate }
  | { type: "thread.gone"; threadId: string }
  | { type: "shutdown" };

const DRAIN_TIMEOUT_MS = 10_000;
const CLOSE_TIMEOUT_MS = 5000;

function candidateOf(event: ManagerEvent): Candidate {
  assertEvent(event, "session.configured");
  return event.candidate;
}

const step = (run: (effects: ManagerEffects) => Promise<void>) =>
  fromPromise<void, ManagerEffects>(({ input }) => run(input));

const input = ({ context }: { context: { effects: ManagerEffects } }): ManagerEffects => context.effects;

/** A shutdown goes on to its end, even past a step that fails. */
const goOn = (target: string) => ({ target, actions: "reportBug" }) as const;

export const managerMachine = setup({
  types: {} as { input: ManagerEffects; context: { effects: ManagerEffects }; events: ManagerEvent },
  actors: {
    drain: step((effects) => effects.drain()),
    closeSessions: step((effects) => effects.closeSessions()),
    release: step((effects) => effects.release()),
  },
  guards: {
    isVacant: ({ event }) => candidateOf(event).isVacant(),
  },
  delays: { drainTimeout: DRAIN_TIMEOUT_MS, closeTimeout: CLOSE_TIMEOUT_MS },
  actions: {
    publish: ({ event }) => candidateOf(event).publish(),
    refuse: ({ event }, reason: "duplicate" | "shuttingDown") => candidateOf(event).refuse(reason),
    reportBug: ({ context, event }) => context.effects.reportBug("error" in event ? event.error : event),
    unpublish: ({ context, event }) => {
      assertEvent(event, "thread.gone");
      context.effects.unpublish(event.threadId);
    },
  },
}).createMachine({
  id: "manager",
  context: ({ input }) => ({ effects: input }),
  initial: "Open",
  on: {
    "session.configured": { actions: { type: "refuse", params: "shuttingDown" } },
    "thread.gone": { actions: "unpublish" },
  },
  states: {
    Open: {
      initial: "Serving",
      on: {
        // The check and the write are one transition, so no second session can come between them.
        "session.configured": [
          { guard: "isVacant", actions: "publish" },
          { actions: { type: "refuse", params: "duplicate" } },
        ],
      },
      states: {
        Serving: { on: { shutdown: "Draining" } },
        Draining: {
          invoke: { id: "drain", src: "drain", input, onDone: "#closing", onError: goOn("#closing") },
          after: { drainTimeout: "#closing" },
        },
      },
    },
    ClosingSessions: {
      id: "closing",
      invoke: { id: "closeSessions", src: "closeSessions", input, onDone: "Releasing", onError: goOn("Releasing") },
      after: { closeTimeout: "Releasing" },
    },
    Releasing: {
      invoke: { id: "release", src: "release", input, onDone: "Stopped", onError: goOn("Stopped") },
    },
    Stopped: {},
  },
});
