// The life of one loaded thread on the main thread. It may have several sessions, one after another.
import { assign, fromPromise, not, setup } from "xstate";

export interface UnloadOptions {
  /** A session that turns out to be running a turn stays, and so does its thread. */
  onlyIfIdle?: boolean;
  /** Whether clients are sent `thread/closed`. */
  closes?: boolean;
  /** What to tell whoever uses the thread later. */
  because?: string;
}

export interface ThreadEffects {
  /** Opens the first session, and checks its handshake. */
  create(): Promise<void>;
  /** Asks the manager, which answers with `published` or `refused`. */
  publish(): void;
  commit(): Promise<void>;
  /** Undoes a creation that failed. */
  discard(error: unknown): Promise<void>;
  /** Ends the session if it still runs, fails a turn that it left open, and gives up its lease. */
  detach(): Promise<void>;
  /** Opens a new session from the store. */
  revive(): Promise<void>;
  /** Ends the session, and keeps its lease. */
  stopSession(): Promise<void>;
  /** Resolves with false if the session was busy, and nothing was done. */
  release(options: UnloadOptions): Promise<boolean>;
  /** Sends `expire` from the thread's mailbox, so that no request loses its thread halfway. */
  queueExpiry(): void;
  isInUse(): boolean;
  isEphemeral(): boolean;
  hasLostSession(): boolean;
  hasRunningDescendants(): boolean;
  unloadDelayMs(): number;
  reportBug(error: unknown): void;
}

interface ThreadContext {
  effects: ThreadEffects;
  /** Why the creation, or the latest revival, failed. */
  failure: unknown;
}

export type ThreadEvent =
  | { type: "published" | "detach" | "revive" | "stop" }
  | { type: "refused"; error: unknown }
  /** `expire` follows disuse and `evict` a lack of memory. The chart may decline either. */
  | { type: "unload" | "expire" | "evict"; options: UnloadOptions }
  /** These carry no facts: the chart's guards look for themselves. */
  | { type: "use.changed" | "session.ended" };

const step = (run: (context: ThreadContext) => Promise<void>) =>
  fromPromise<void, ThreadContext>(({ input }) => run(input));

const input = ({ context }: { context: ThreadContext }): ThreadContext => context;

const threadSetup = setup({
  types: {} as {
    input: ThreadEffects;
    context: ThreadContext;
    events: ThreadEvent;
    /** A command waits until the thread is no longer `busy`. */
    tags: "busy" | "unused";
  },
  actors: {
    create: step(({ effects }) => effects.create()),
    commit: step(({ effects }) => effects.commit()),
    discard: step(({ effects, failure }) => effects.discard(failure)),
    detach: step(({ effects }) => effects.detach()),
    revive: step(({ effects }) => effects.revive()),
    stopSession: step(({ effects }) => effects.stopSession()),
    release: fromPromise<boolean, { effects: ThreadEffects; options: UnloadOptions }>(({ input }) =>
      input.effects.release(input.options),
    ),
  },
  guards: {
    isInUse: ({ context }) => context.effects.isInUse(),
    isEphemeral: ({ context }) => context.effects.isEphemeral(),
    hasLostSession: ({ context }) => context.effects.hasLostSession(),
    hasRunningDescendants: ({ context }) => context.effects.hasRunningDescendants(),
    wasBusy: ({ event }) => "output" in event && event.output === false,
  },
  delays: {
    unloadDelay: ({ context }) => context.effects.unloadDelayMs(),
  },
  actions: {
    publish: ({ context }) => context.effects.publish(),
    queueExpiry: ({ context }) => context.effects.queueExpiry(),
    keepFailure: assign({ failure: ({ event }) => ("error" in event ? event.error : undefined) }),
    reportBug: ({ context, event }) => context.effects.reportBug("error" in event ? event.error : event),
  },
});

const discard = { target: "Discarding", actions: "keepFailure" } as const;

export const threadMachine = threadSetup.createMachine({
  id: "thread",
  context: ({ input }) => ({ effects: input, failure: undefined }),
  initial: "Creating",
  states: {
    Creating: {
      tags: "busy",
      invoke: { id: "create", src: "create", input, onDone: "Publishing", onError: discard },
    },
    Publishing: { tags: "busy", entry: "publish", on: { published: "Committing", refused: discard } },
    Committing: {
      tags: "busy",
      invoke: { id: "commit", src: "commit", input, onDone: "Live", onError: discard },
    },
    Discarding: {
      tags: "busy",
      invoke: {
        id: "discard",
        src: "discard",
        input,
        onDone: "Unloaded",
        onError: { target: "Unloaded", actions: "reportBug" },
      },
    },
    Live: {
      description: "Guards decide its transitions, and are checked on entry too, so no change of use can be missed.",
      initial: "InUse",
      always: { guard: "hasLostSession", target: "Detaching" },
      on: {
        detach: "Detaching",
        stop: "Stopping",
        unload: "Unloading",
        evict: { guard: not("hasRunningDescendants"), target: "Unloading" },
      },
      states: {
        InUse: { always: { guard: not("isInUse"), target: "Unused" } },
        Unused: {
          tags: "unused",
          always: { guard: "isInUse", target: "InUse" },
          after: { unloadDelay: { actions: "queueExpiry" } },
          on: { expire: "#unloading" },
        },
      },
    },
    Detaching: {
      tags: "busy",
      invoke: {
        id: "detach",
        src: "detach",
        input,
        onDone: [{ guard: "isEphemeral", target: "Unloading" }, { target: "Detached" }],
        onError: { target: "Unloading", actions: "reportBug" },
      },
    },
    Detached: {
      description: "The thread keeps its watchers, and gets a new session at its next use.",
      // Not on entry, so that a request which has just loaded the thread can still subscribe to it.
      after: { 0: { actions: "queueExpiry" } },
      on: {
        revive: "Reviving",
        stop: "Stopped",
        unload: "Unloading",
        "use.changed": { actions: "queueExpiry" },
        expire: { guard: not("isInUse"), target: "Unloading" },
      },
    },
    Reviving: {
      tags: "busy",
      invoke: {
        id: "revive",
        src: "revive",
        input,
        onDone: { target: "Live", actions: "keepFailure" },
        onError: { target: "Detached", actions: "keepFailure" },
      },
    },
    Stopping: {
      tags: "busy",
      invoke: {
        id: "stopSession",
        src: "stopSession",
        input,
        onDone: "Stopped",
        onError: { target: "Stopped", actions: "reportBug" },
      },
    },
    Stopped: {
      description: "The server is shutting down, or is giving the tree to another node. No session starts again.",
      on: { unload: "Unloading" },
    },
    Unloading: {
      id: "unloading",
      tags: "busy",
      invoke: {
        id: "release",
        src: "release",
        input: ({ context, event }) => ({
          effects: context.effects,
          options: "options" in event ? event.options : { closes: true },
        }),
        onDone: [{ guard: "wasBusy", target: "Live" }, { target: "Unloaded" }],
        onError: { target: "Unloaded", actions: "reportBug" },
      },
    },
    Unloaded: { type: "final" },
  },
});
