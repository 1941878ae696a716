// What the page knows of the whole server, kept current by `heddle/inspect/watch`.
import { create } from "zustand";
import type { RpcClient } from "../../../client/rpc-client.ts";
import {
  type AgentRow,
  type Chart,
  type Fleet,
  type FleetUpdate,
  NOT_LOADED_STATE,
} from "../../../protocol/inspection.ts";
import { keepChannel, logIfBug } from "./channel.ts";
import { recentThreads, storedTree } from "./stored.ts";

export type Sample = Pick<Fleet, "turnsPerSecond" | "tokensPerSecond">;

interface FleetState {
  /** Null while there is no connection. */
  rpc: RpcClient | null;
  /** Why there is none, once an attempt has failed. */
  problem: string | null;
  fleet: Fleet | null;
  samples: Sample[];
  charts: Record<"session" | "thread" | "manager", Chart> | null;
  /** The agents that the server has in memory. */
  live: ReadonlyMap<string, AgentRow>;
  /** The latest of the threads in its store, and the tree of the selected one. */
  recent: AgentRow[];
  opened: AgentRow[];
}

const MAX_SAMPLES = 240;
const RECENT_REFRESH_MS = 2000;

export const useFleet = create<FleetState>(() => ({
  rpc: null,
  problem: null,
  fleet: null,
  samples: [],
  charts: null,
  live: new Map(),
  recent: [],
  opened: [],
}));

export const useNowMs = (): number => useFleet(({ fleet }) => fleet?.atMs ?? 0);

export const useAgent = (threadId: string | null): AgentRow | undefined =>
  useFleet(
    ({ live, opened, recent }) =>
      live.get(threadId ?? "") ?? [...opened, ...recent].find((row) => row.threadId === threadId),
  );

function apply({ fleet, reset, agents, removed }: FleetUpdate): void {
  const { live: before, samples, fleet: last } = useFleet.getState();
  const live = new Map(reset ? [] : before);
  for (const row of agents) live.set(row.threadId, row);
  for (const threadId of removed) live.delete(threadId);
  const { turnsPerSecond, tokensPerSecond } = fleet;
  useFleet.setState({
    fleet,
    live: reset || agents.length + removed.length > 0 ? live : before,
    // One sweep of a large fleet arrives in several updates.
    samples:
      fleet.atMs === last?.atMs ? samples : [...samples.slice(1 - MAX_SAMPLES), { turnsPerSecond, tokensPerSecond }],
  });
}

async function follow(rpc: RpcClient): Promise<never> {
  useFleet.setState({ charts: await rpc.request("heddle/inspect/charts", {}), rpc, problem: null });
  let cursor: string | null = null;
  let recentAtMs = 0;
  for (;;) {
    const update: FleetUpdate = await rpc.request("heddle/inspect/watch", { cursor });
    cursor = update.cursor;
    apply(update);
    if (Date.now() - recentAtMs > RECENT_REFRESH_MS) {
      recentAtMs = Date.now();
      // Not awaited: a stuck store is one of the things that this page must be able to show.
      recentThreads(rpc).then((recent) => useFleet.setState({ recent }), logIfBug);
    }
    // A hidden tab gets no frames, and so costs the server nothing.
    await new Promise(requestAnimationFrame);
  }
}

export const watchFleet = (): Promise<void> =>
  keepChannel(follow, ({ message }) => useFleet.setState({ rpc: null, problem: message }));

/** Adds the tree of a thread that is not loaded. A thread that never reached the store has none. */
export async function openStored(rpc: RpcClient, threadId: string): Promise<void> {
  const rows = (await storedTree(rpc, threadId).catch(logIfBug)) ?? [];
  useFleet.setState({ opened: rows.map((row) => ({ ...row, state: NOT_LOADED_STATE, detail: null })) });
}
