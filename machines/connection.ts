// One client's connection: the handshake comes first, and only once.
import { setup } from "xstate";

export interface ClientInfo {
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
    context: { effects: ConnectionEffects; info: ClientInfo | null };
    events: { type: "initialize"; info: ClientInfo } | { type: "close" };
  },
  actions: {
    join: ({ context }) => context.effects.join(),
    leave: ({ context }) => context.effects.leave(),
  },
});

export const connectionMachine = connectionSetup.createMachine({
  id: "connection",
  context: ({ input }) => ({ effects: input, info: null }),
  initial: "Uninitialized",
  on: { close: ".Closed" },
  states: {
    Uninitialized: {
      on: {
        initialize: {
          target: "Ready",
          actions: connectionSetup.assign(({ event }) => (event.type === "initialize" ? { info: event.info } : {})),
        },
      },
    },
    Ready: { entry: "join", exit: "leave" },
    Closed: { type: "final" },
  },
});
