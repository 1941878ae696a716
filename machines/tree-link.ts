// A client's way to the node that owns one tree. It is dialled again for as long as the client needs it.
import { fromPromise, setup } from "xstate";

export interface TreeLinkEffects {
  dial(signal: AbortSignal): Promise<void>;
  /** Tells the owner who the client is and what it was in the middle of, and sends the calls that have no answer. */
  sendHello(): void;
  hangUp(): void;
  /** Whether a call has no answer yet, or the client watches a thread of the tree. */
  isNeeded(): boolean;
  failCalls(): void;
  forget(): void;
}

/** Several times what the engine takes to give up on a dead node. */
export const PATIENCE_MS = 180_000;
const DIAL_TIMEOUT_MS = 15_000;
const IDLE_MS = 5000;
const [MIN_BACKOFF_MS, MAX_BACKOFF_MS] = [50, 2000];

const linkSetup = setup({
  types: {} as {
    input: TreeLinkEffects;
    context: { effects: TreeLinkEffects; failures: number };
    events: { type: "used" | "lost" | "close" };
  },
  actors: { dial: fromPromise<void, TreeLinkEffects>(({ input, signal }) => input.dial(signal)) },
  guards: { isUnneeded: ({ context }) => !context.effects.isNeeded() },
  delays: {
    patience: PATIENCE_MS,
    dialTimeout: DIAL_TIMEOUT_MS,
    idle: IDLE_MS,
    steady: MAX_BACKOFF_MS,
    backoff: ({ context }) => Math.min(MIN_BACKOFF_MS * 2 ** context.failures, MAX_BACKOFF_MS) * (0.5 + Math.random()),
  },
  actions: {
    sendHello: ({ context }) => context.effects.sendHello(),
    hangUp: ({ context }) => context.effects.hangUp(),
    failCalls: ({ context }) => context.effects.failCalls(),
    forget: ({ context }) => context.effects.forget(),
  },
});

export const treeLinkMachine = linkSetup.createMachine({
  id: "treeLink",
  context: ({ input }) => ({ effects: input, failures: 0 }),
  initial: "Down",
  on: { close: ".Closed" },
  states: {
    Down: {
      initial: "Dialling",
      after: { patience: { target: "Down", reenter: true, actions: "failCalls" } },
      states: {
        Dialling: {
          invoke: { src: "dial", input: ({ context }) => context.effects, onDone: "#up", onError: "Waiting" },
          after: { dialTimeout: "Waiting" },
          on: { lost: "Waiting" },
        },
        Waiting: {
          exit: linkSetup.assign({ failures: ({ context }) => context.failures + 1 }),
          after: { backoff: [{ guard: "isUnneeded", target: "#closed" }, { target: "Dialling" }] },
        },
      },
    },
    Up: {
      id: "up",
      entry: "sendHello",
      exit: "hangUp",
      // Only a link that has held for a while resets the backoff, in case an owner keeps hanging up at once.
      after: { steady: { actions: linkSetup.assign({ failures: 0 }) } },
      initial: "Open",
      on: { lost: "Down.Waiting", used: ".Open" },
      states: { Open: { after: { idle: { guard: "isUnneeded", target: "#closed" } } } },
    },
    Closed: { id: "closed", type: "final", entry: ["failCalls", "forget"] },
  },
});
