// The life of one loaded thread on the main thread. It may have several sessions, one after another.
// The machine has no context: each event brings the facts that the guards need, and the actions are only names.
import { not, setup } from "xstate";

export interface ThreadFacts {
  isInUse: boolean;
  isEphemeral: boolean;
  /** Known only of an ephemeral thread, since no other is evicted. */
  hasRunningDescendants: boolean;
  session: "none" | "running" | "ended";
}

export type ThreadEventType =
  /** The outcome of the step that the current state began. */
  | "done"
  | "error"
  | "detach"
  | "revive"
  | "stop"
  | "unload"
  /** These two ask for an unloading, after disuse or for lack of memory. The chart may decline either. */
  | "expire"
  | "evict"
  /** These two only bring new facts. */
  | "use.changed"
  | "session.ended";

/** Work that takes time, and is answered with `done` or `error`. */
export type ThreadStep = "create" | "publish" | "commit" | "discard" | "detach" | "revive" | "stopSession" | "release";

export type ThreadAction = ThreadStep | "expireLater" | "expireSoon" | "cancelExpiry" | "keepFailure" | "reportBug";

const threadSetup = setup({
  types: {} as {
    events: ThreadFacts & { type: ThreadEventType };
    /** A command waits until the thread is no longer `busy`. */
    tags: "busy";
  },
  actions: {} as Record<ThreadAction, () => void>,
  guards: {
    isInUse: ({ event }) => event.isInUse,
    isEphemeral: ({ event }) => event.isEphemeral,
    hasRunningDescendants: ({ event }) => event.hasRunningDescendants,
    hasSession: ({ event }) => event.session !== "none",
    hasLostSession: ({ event }) => event.session === "ended",
  },
});

const doing = (step: ThreadStep) => ({ tags: "busy", entry: step }) as const;
const failTo = (target: string) => ({ target, actions: "keepFailure" }) as const;
/** A step on the way out has no expected failure, and a bug in one must not leave the thread stuck. */
const goOnTo = (target: string) => ({ target, actions: "reportBug" }) as const;

export const threadMachine = threadSetup.createMachine({
  id: "thread",
  initial: "Creating",
  states: {
    Creating: { ...doing("create"), on: { done: "Publishing", error: failTo("Discarding") } },
    Publishing: { ...doing("publish"), on: { done: "Committing", error: failTo("Discarding") } },
    Committing: { ...doing("commit"), on: { done: "Live", error: failTo("Discarding") } },
    Discarding: { ...doing("discard"), on: { done: "Unloaded", error: goOnTo("Unloaded") } },
    Live: {
      description: "Its guards are checked on entry too, so nothing that changed during a step is missed.",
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
          entry: "expireLater",
          exit: "cancelExpiry",
          always: { guard: "isInUse", target: "InUse" },
          on: { expire: "#unloading" },
        },
      },
    },
    Detaching: {
      ...doing("detach"),
      on: { done: [{ guard: "isEphemeral", target: "Unloading" }, { target: "Detached" }], error: goOnTo("Detached") },
    },
    Detached: {
      description: "The thread keeps its watchers, and gets a new session at its next use.",
      entry: "expireSoon",
      exit: "cancelExpiry",
      on: {
        revive: "Reviving",
        stop: "Stopped",
        unload: "Unloading",
        "use.changed": { guard: not("isInUse"), actions: "expireSoon" },
        expire: { guard: not("isInUse"), target: "Unloading" },
      },
    },
    Reviving: { ...doing("revive"), on: { done: "Live", error: failTo("Detached") } },
    Stopping: { ...doing("stopSession"), on: { done: "Stopped", error: goOnTo("Stopped") } },
    Stopped: {
      description: "The server is shutting down, or is giving the tree to another node. No session starts again.",
      on: { unload: "Unloading" },
    },
    Unloading: {
      id: "unloading",
      description: "A session that is asked to end only if it is idle may turn out to have begun a turn.",
      ...doing("release"),
      on: { done: [{ guard: "hasSession", target: "Live" }, { target: "Unloaded" }], error: goOnTo("Unloaded") },
    },
    Unloaded: { type: "final" },
  },
});
