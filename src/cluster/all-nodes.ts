// The questions that nodes answer for each other, and their answers put together.
import { hostname } from "node:os";
import type { Threads } from "../../actors/thread/contract.ts";
import { treeIdOf } from "../protocol/thread.ts";
import type { Nodes } from "../server/nodes.ts";
import type { Broadcast } from "./broadcasts.ts";
import { FleetWatch } from "./fleet-watch.ts";
import type { Peers } from "./peers.ts";
import { identityOf } from "./workspaces.ts";

export const NODE_NAME = `${hostname()}:${process.pid}`;

/** Each node numbers its own sessions. */
const withNodeInId = <Session extends { id: string }>(session: Session): Session => ({
  ...session,
  id: `${NODE_NAME}/${session.id}`,
});

interface ThisNode {
  owner: string;
  /** What it would answer as a single server. */
  local: Nodes;
  threads: Pick<Threads, "get">;
  deliver(broadcast: Broadcast): void;
}

export const answersOf = ({ owner, local, threads, deliver }: ThisNode) => ({
  broadcast: deliver,
  treeOf(threadId: string) {
    const thread = threads.get(threadId);
    return thread ? treeIdOf(thread.record) : null;
  },
  folder: async (path: string) => ({ node: NODE_NAME, identity: await identityOf(path) }),
  statuses: local.statuses,
  loadedIds: local.loadedIds,
  reloadMcp: (_: null) => local.reloadMcp().then(() => null),
  async fleet(cursors: Record<string, string>) {
    const { fleet, ...update } = await local.watchFleet(cursors[owner] ?? null);
    return { ...update, fleet: { ...fleet, failures: fleet.failures.map(withNodeInId) } };
  },
  async timelines(threadId: string) {
    const { thread, sessions } = await local.timelines(threadId);
    return { thread, sessions: sessions.map(withNodeInId) };
  },
});

export type ClusterPeers = Peers<ReturnType<typeof answersOf>>;

export function allNodes(peers: ClusterPeers, local: Nodes): Nodes {
  const fleet = new FleetWatch((cursors) => peers.ask("fleet", cursors));
  return {
    statuses: async (threadIds) => (await peers.gather("statuses", threadIds)).flat(),
    loadedIds: async (range) =>
      [...new Set((await peers.gather("loadedIds", range)).flat())].sort().slice(0, range.limit ?? undefined),
    reloadMcp: async () => void (await peers.ask("reloadMcp", null)),
    watchFleet: (cursor) => fleet.watch(cursor),
    async timelines(threadId) {
      const answers = await peers.gather("timelines", threadId);
      const sessions = answers.flatMap((answer) => answer.sessions);
      return {
        thread: answers.find(({ thread }) => thread)?.thread ?? null,
        sessions: sessions.sort((a, b) => (a.transitions[0]?.atMs ?? 0) - (b.transitions[0]?.atMs ?? 0)),
      };
    },
    managerTrace: local.managerTrace,
  };
}
