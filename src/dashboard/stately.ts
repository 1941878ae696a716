// The inspection stream as the events of `@statelyai/inspect`. States and event names cross over; contexts never do.
import type { StateValue } from "xstate";
import type { RpcClient } from "../client/rpc-client.ts";
import {
  type AgentRow,
  type Chart,
  type FleetUpdate,
  NOT_LOADED_STATE,
  type SessionTrace,
} from "../protocol/inspection.ts";

/** The release of `@statelyai/inspect` whose events these are. */
const EVENTS_VERSION = "0.7.2";

/** Stately's own declarations need the DOM's, which a user on Node lacks. Its adapters fit this. */
export interface StatelyAdapter {
  send(event: { type: string; sessionId: string }): void;
}

type StatelyEvent = Parameters<StatelyAdapter["send"]>[0];

export interface StatelyOptions {
  /** Ends the relay. */
  signal?: AbortSignal;
  /** Which agents to relay. By default all are. */
  filter?(agent: AgentRow): boolean;
}

/** A chart as the config that XState's `createMachine` takes. */
function configOf(chart: Chart, id: string | null = null): object {
  const children = chart.states.filter(({ parent }) => parent === id);
  const on: Record<string, object[]> = {};
  for (const { source, target, event, guard, actions } of chart.transitions) {
    if (source !== id) continue;
    const transition = { target: target ? `#${chart.id}.${target}` : undefined, guard: guard ?? undefined, actions };
    on[event] = [...(on[event] ?? []), transition];
  }
  const { "": always, ...onEvents } = on;
  const state = chart.states.find((each) => each.id === id);
  return {
    id: state ? undefined : chart.id,
    type: state?.kind === "final" ? "final" : undefined,
    description: state?.description ?? undefined,
    initial: children.find(({ initial }) => initial)?.name,
    states: Object.fromEntries(children.map((child) => [child.name, configOf(chart, child.id)])),
    on: onEvents,
    always,
  };
}

const nested = ([name = "", ...inner]: string[]): StateValue => (inner.length ? { [name]: nested(inner) } : name);

/** The events of a session's transitions, but for the first `sent` of all that it has had. */
function* eventsOf(
  definition: string,
  row: AgentRow,
  session: SessionTrace,
  sent: number,
): Generator<StatelyEvent & Record<string, unknown>> {
  const { transitions, gap, ending } = session;
  const sessionId = `${row.threadId}:${session.id}`;
  for (const [index, { state, event: type, atMs }] of transitions.entries()) {
    const serial = index + (gap && index >= gap.index ? gap.length : 0);
    if (serial < sent) continue;
    const base = { sessionId, rootId: sessionId, createdAt: String(atMs), _version: EVENTS_VERSION };
    const status = ending && index === transitions.length - 1 ? "done" : "active";
    const snapshot = { status, value: nested(state.split(".")), context: {} };
    const name = row.title ?? row.path;
    if (serial === 0) yield { ...base, id: sessionId, type: "@xstate.actor", name, definition, snapshot };
    yield { ...base, id: `${sessionId}:${serial}:event`, type: "@xstate.event", event: { type } };
    yield { ...base, id: `${sessionId}:${serial}:snapshot`, type: "@xstate.snapshot", event: { type }, snapshot };
  }
}

/** Relays every session to an inspector's `adapter`, as one actor each. It rejects if the connection ends. */
export async function inspectWithStately(
  heddle: Pick<RpcClient, "request">,
  adapter: StatelyAdapter,
  { signal, filter = () => true }: StatelyOptions = {},
): Promise<void> {
  const definition = JSON.stringify(configOf((await heddle.request("heddle/inspect/charts", {})).session));
  /** How many transitions of each of a thread's sessions have been sent. */
  const threads = new Map<string, { row: AgentRow; sent: Map<string, number> }>();

  async function relay(row: AgentRow): Promise<void> {
    const { sessions } = await heddle.request("heddle/inspect/timeline", { threadId: row.threadId });
    if (signal?.aborted) return;
    const before = threads.get(row.threadId)?.sent;
    for (const session of sessions) {
      for (const event of eventsOf(definition, row, session, before?.get(session.id) ?? 0)) {
        adapter.send(event);
      }
    }
    const sent = new Map(sessions.map(({ id, transitions, gap }) => [id, transitions.length + (gap?.length ?? 0)]));
    threads.set(row.threadId, { row, sent });
  }

  let cursor: string | null = null;
  while (!signal?.aborted) {
    const update: FleetUpdate = await heddle.request("heddle/inspect/watch", { cursor });
    cursor = update.cursor;
    for (const row of update.agents) {
      if (filter(row) && (row.state !== NOT_LOADED_STATE || threads.has(row.threadId))) await relay(row);
    }
    for (const threadId of update.removed) {
      const row = threads.get(threadId)?.row;
      if (row) await relay(row);
      threads.delete(threadId);
    }
  }
}
