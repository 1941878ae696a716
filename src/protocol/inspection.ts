// What `heddle/inspect/*` answers with. All of it is plain data, and times are in milliseconds since the epoch.
import type { AgentReport } from "./agents.ts";

/** The state of an agent that has no session. */
export const NOT_LOADED_STATE = "NotLoaded";

/** The requests that put a session in `AwaitingApproval`. A client that only watches opts out of them. */
export const APPROVAL_METHODS = [
  "item/commandExecution/requestApproval",
  "item/fileChange/requestApproval",
  "mcpServer/elicitation/request",
  "heddle/tool/requestApproval",
];

export interface Transition {
  /** The state that it led to, such as `Registered.Running.Sampling`. */
  state: string;
  event: string;
  atMs: number;
}

/** A machine's first and latest transitions. */
export interface Trace {
  transitions: Transition[];
  /** Where in `transitions` some have been forgotten, and how many. */
  gap: { index: number; length: number } | null;
}

export interface Ending {
  atMs: number;
  /** A session that ended before its thread was published is a `failedStart`, or a `duplicate` if it lost a race. */
  outcome: "stopped" | "failed" | "failedStart" | "duplicate";
  reason: string | null;
}

export interface SessionTrace extends Trace {
  id: string;
  ending: Ending | null;
}

export interface ThreadTimelines {
  /** The thread's own machine. Null unless it is loaded. */
  thread: Trace | null;
  /** Each of its sessions that is alive or still remembered, oldest first. */
  sessions: SessionTrace[];
}

export interface AgentRow extends AgentReport {
  /** A root's name, or the start of its first message. */
  title: string | null;
  ephemeral: boolean;
}

export interface EndedSession extends Ending {
  id: string;
  threadId: string;
  path: string;
}

export interface WorkerLoad {
  /** The node that it belongs to. */
  node: string;
  name: string;
  /** The host machine's dotted state. */
  state: string;
  sessions: number;
  restarts: number;
  /** The share of its time that it spent working, from 0 to 1. Null while it does not answer. */
  busy: number | null;
  heapBytes: number | null;
}

export interface Fleet {
  atMs: number;
  /** Each node, with the state of its manager. */
  nodes: { name: string; state: string; memoryBytes: number }[];
  /** How many sessions are in each state. */
  states: Record<string, number>;
  turnsPerSecond: number;
  tokensPerSecond: number;
  workers: WorkerLoad[];
  /** The agents that have been longest in one step of a start-up or turn, as `longestWaiting` picks them. */
  waiting: AgentRow[];
  /** The latest sessions that did not end in good order, latest first. */
  failures: EndedSession[];
}

export interface FleetUpdate {
  fleet: Fleet;
  /** Whether to forget all earlier rows first. */
  reset: boolean;
  agents: AgentRow[];
  removed: string[];
  cursor: string;
}

export interface ChartState {
  /** Its dotted name. */
  id: string;
  name: string;
  parent: string | null;
  /** A `choice` is passed through at once. */
  kind: "atomic" | "compound" | "choice" | "final";
  initial: boolean;
  description: string | null;
}

export interface ChartTransition {
  /** Null for one that the whole machine has. */
  source: string | null;
  /** Null for one that only runs actions. */
  target: string | null;
  /** As in a timeline. It is empty for a transition that needs no event. */
  event: string;
  guard: string | null;
  actions: string[];
}

/** A machine's definition. Parents come before their children, and transitions in the order in which they are tried. */
export interface Chart {
  id: string;
  states: ChartState[];
  transitions: ChartTransition[];
}

const MAX_FAILURES = 50;
const WAITING_OF_EACH_STATE = 5;

/** The first few of each state, so that a long queue hides nothing. Those that only wait for other agents come last. */
function longestWaiting(rows: AgentRow[]): AgentRow[] {
  const isLast = ({ state }: AgentRow): number => Number(state.endsWith("AwaitingAgents"));
  const counts = new Map<string, number>();
  return rows
    .sort((a, b) => a.since - b.since)
    .filter(({ state }) => {
      const count = counts.get(state) ?? 0;
      counts.set(state, count + 1);
      return count < WAITING_OF_EACH_STATE;
    })
    .sort((a, b) => isLast(a) - isLast(b));
}

/** The fleets of several nodes as one. The lists keep their order and their limit. */
export function mergeFleets(fleets: readonly Fleet[]): Fleet {
  const sum = (figure: (fleet: Fleet) => number): number => fleets.reduce((total, fleet) => total + figure(fleet), 0);
  const names = new Set(fleets.flatMap(({ states }) => Object.keys(states)));
  return {
    atMs: Math.max(...fleets.map(({ atMs }) => atMs)),
    nodes: fleets.flatMap(({ nodes }) => nodes),
    states: Object.fromEntries(Array.from(names, (name) => [name, sum(({ states }) => states[name] ?? 0)])),
    turnsPerSecond: sum(({ turnsPerSecond }) => turnsPerSecond),
    tokensPerSecond: sum(({ tokensPerSecond }) => tokensPerSecond),
    workers: fleets.flatMap(({ workers }) => workers),
    waiting: longestWaiting(fleets.flatMap(({ waiting }) => waiting)),
    failures: fleets
      .flatMap(({ failures }) => failures)
      .sort((a, b) => b.atMs - a.atMs)
      .slice(0, MAX_FAILURES),
  };
}

/** Whether a session in this state is in the middle of something: starting, taking a turn or closing. */
export const isAtWork = (state: string): boolean =>
  state !== "Registered.Idle" && state !== "Registered.Hibernated" && state !== NOT_LOADED_STATE;

/** XState's own events, shortened: `xstate.done.actor.sample` is `sample.done`. */
export const eventLabel = (event: string): string =>
  event
    .replace(/^xstate\.(done|error)\.actor\.(.+)$/, "$2.$1")
    .replace(/^xstate\.after\.([^.]+)\..+$/, "after $1")
    .replace(/^xstate\./, "");
