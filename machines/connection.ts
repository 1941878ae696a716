// One client's connection: the handshake comes first, and only once.
import { setup } from "xstate";

export interface Greeting {
  name: string;
  experimentalApi: boolean;
  optedOut: ReadonlySet<string>;
  /** The server's requests that it is never asked. */
  declined: ReadonlySet<string>;
}

export interface ConnectionEffects {
  join(): void;
  leave(): void;
}

const connectionSetup = setup({
  types: {} as {
    input: ConnectionEffects;
    context: { effects: ConnectionEffects; greeting: Greeting | null };
    events: { type: "initialize"; greeting: Greeting } | { type: "close" };
  },
  actions: {
    join: ({ context }) => context.effects.join(),
    leave: ({ context }) => context.effects.leave(),
  },
});

export const connectionMachine = connectionSetup.createMachine({
  id: "connection",
  context: ({ input }) => ({ effects: input, greeting: null }),
  initial: "Uninitialized",
  on: { close: ".Closed" },
  states: {
    Uninitialized: {
      on: {
        initialize: {
          target: "Ready",
          actions: connectionSetup.assign(({ event }) =>
            event.type === "initialize" ? { greeting: event.greeting } : {},
          ),
        },
      },
    },
    Ready: { entry: "join", exit: "leave" },
    Closed: { type: "final" },
  },
});
