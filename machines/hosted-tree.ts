// A thread tree on the node that hosts it, from the wake of the engine's actor to its sleep.
import { fromPromise, setup } from "xstate";

export interface HostedTreeEffects {
  /** Raises the tree's epoch, which shuts out every earlier owner. */
  take(): Promise<void>;
  /** Whether nobody is linked to the tree, and no thread of it is loaded. */
  isUnused(): boolean;
  /** Lets the requests in flight end, then the turns, while clients still hear of it. */
  finishWork(): Promise<void>;
  hangUp(): void;
  unload(): Promise<void>;
  /** Gives the tree up in the store, and lets its actor sleep. */
  leave(): Promise<void>;
  report(error: unknown): void;
}

const IDLE_CHECK_MS = 10_000;
const FINISH_TIMEOUT_MS = 10_000;

type Step = "take" | "finishWork" | "unload" | "leave";

const invoke = (step: Step, onDone: string, otherwise = onDone) =>
  ({
    src: "step",
    input: ({ context }: { context: { effects: HostedTreeEffects } }) => ({ effects: context.effects, step }),
    onDone,
    onError: { target: otherwise, actions: "report" },
  }) as const;

export const hostedTreeMachine = setup({
  types: {} as {
    input: HostedTreeEffects;
    context: { effects: HostedTreeEffects };
    /** `sleep` comes from the engine. `superseded` means that another node has a higher epoch. */
    events: { type: "sleep" | "superseded" };
  },
  actors: {
    step: fromPromise<void, { effects: HostedTreeEffects; step: Step }>(({ input }) => input.effects[input.step]()),
  },
  guards: { isUnused: ({ context }) => context.effects.isUnused() },
  delays: { idleCheck: IDLE_CHECK_MS, finishTimeout: FINISH_TIMEOUT_MS },
  actions: {
    hangUp: ({ context }) => context.effects.hangUp(),
    report: ({ context, event }) => context.effects.report("error" in event ? event.error : event),
  },
}).createMachine({
  id: "hostedTree",
  context: ({ input }) => ({ effects: input }),
  initial: "Taking",
  states: {
    Taking: {
      invoke: invoke("take", "Hosting", "Unloading"),
      on: { sleep: "Unloading" },
    },
    Hosting: {
      after: {
        idleCheck: [
          { guard: "isUnused", target: "Unloading" },
          { target: "Hosting", reenter: true },
        ],
      },
      on: { sleep: "Finishing", superseded: "Superseded" },
    },
    Finishing: {
      invoke: invoke("finishWork", "Unloading"),
      after: { finishTimeout: "Unloading" },
      on: { superseded: "Superseded" },
    },
    Unloading: { entry: "hangUp", invoke: invoke("unload", "Leaving") },
    Superseded: {
      description: "What its sessions say as they stop is no longer true of the tree, so nobody is told.",
      entry: "hangUp",
      invoke: invoke("unload", "Leaving"),
    },
    Leaving: { invoke: invoke("leave", "Gone") },
    Gone: { type: "final" },
  },
});
