// The life of one session, from its creation in a worker to its end.
import { crash, input, NO_TURN, sessionSetup } from "./session-setup.ts";
import { ending, running } from "./turn.ts";

const answerMail = { guard: "hasWakingMail", target: "Running", actions: "planTurn" } as const;

/** What an idle session responds to, whether or not its history is in memory. */
const { on: atRest } = sessionSetup.createStateConfig({
  on: {
    "turn.start": { target: "Running", actions: "planTurn" },
    "turn.continue": [{ guard: "hasUnfinishedTurn", target: "Running", actions: "planTurn" }, answerMail],
    "mail.arrived": answerMail,
  },
});

export const sessionMachine = sessionSetup.createMachine({
  id: "session",
  context: ({ input }) => ({ ...input, ...NO_TURN, failure: undefined }),
  initial: "Configuring",
  on: {
    shutdown: ".ShuttingDown",
    fault: crash,
  },
  states: {
    Configuring: {
      invoke: { id: "configure", src: "configure", input, onDone: "Creating", onError: crash },
    },
    Creating: {
      invoke: { id: "create", src: "create", input, onDone: "AwaitingFirstEvent", onError: crash },
    },
    AwaitingFirstEvent: {
      description: "The session has sent SessionConfigured, and writes nothing until the manager has published it.",
      entry: "announce",
      on: { registered: "Registered" },
    },
    Registered: {
      initial: "Idle",
      states: {
        Idle: {
          id: "idle",
          entry: "countAsIdle",
          exit: "countAsBusy",
          on: {
            ...atRest,
            touched: { actions: "countAsIdle" },
            hibernate: { guard: "canHibernate", target: "Hibernated" },
          },
        },
        Hibernated: { entry: "hibernate", on: atRest },
        Running: running,
        Ending: ending,
      },
    },
    ShuttingDown: {
      id: "shuttingDown",
      invoke: { id: "close", src: "close", input, onDone: "Stopped", onError: crash },
      on: { shutdown: {} },
    },
    Stopped: { type: "final" },
    Failed: { id: "failed", type: "final" },
  },
});
