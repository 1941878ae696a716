// Acting on an agent and all its descendants. The caller holds the top agent's queue; the others' are taken here.
import { setImmediate as nextTurnOfLoop } from "node:timers/promises";
import type { AgentReport } from "../../src/protocol/agents.ts";
import { NOT_LOADED_STATE } from "../../src/protocol/inspection.ts";
import { ignore } from "../../src/support/deferred.ts";
import { logError } from "../../src/support/log.ts";
import type { Manager, UnloadOptions } from "../manager/manager.ts";
import { retire } from "../manager/supervision.ts";
import type { SessionReport } from "../session/contract.ts";
import { type AgentNode, type AgentTree, subtreeOf } from "./agent-tree.ts";
import { ensureLoaded } from "./post.ts";
import { discardWorktree } from "./spawn-agent.ts";

const forEach = <Result>(
  manager: Manager,
  top: AgentNode,
  nodes: AgentNode[],
  work: (node: AgentNode) => Promise<Result>,
): Promise<Result[]> =>
  Promise.all(
    nodes.map(async (node) => {
      await node.spawning;
      return node === top ? work(node) : manager.queue.run(node.id, () => work(node));
    }),
  );

/** Resolves once the news of the interrupt has been heard, and with it all that the turn had sent. */
export async function interruptAgent(manager: Manager, { id }: AgentNode): Promise<void> {
  const session = manager.get(id)?.session;
  await session?.commands.call("interrupt", null).catch(ignore);
  await nextTurnOfLoop();
  // The turn of a session that was lost is ended in its thread's queue, which the caller holds.
  if (session?.failure) await retire(session);
}

/** An agent may spawn or wake another just as it is stopped, so this goes round until it finds nothing new. */
export function interruptSubtree(manager: Manager, tree: AgentTree, top: AgentNode): Promise<void> {
  return tree.places.whilePaused(async () => {
    for (let busy = subtreeOf(top); busy.length > 0; ) {
      await forEach(manager, top, busy, async (node) => {
        await interruptAgent(manager, node);
        await manager.get(node.id)?.session?.commands.call("endProcesses").catch(ignore);
      });
      const stopped = new Set(busy);
      busy = subtreeOf(top).filter(
        (node) =>
          node.spawning || manager.get(node.id)?.openTurnId || (node.status === "running" && !stopped.has(node)),
      );
    }
  });
}

/** Stops and unloads them all, and keeps them so while `then` records what became of them. */
export function unloadSubtree(
  manager: Manager,
  tree: AgentTree,
  top: AgentNode,
  then: (nodes: AgentNode[], ids: string[]) => Promise<void>,
  options?: UnloadOptions,
): Promise<void> {
  return tree.whileClosing(top, async () => {
    await interruptSubtree(manager, tree, top);
    const nodes = subtreeOf(top);
    const ids = await forEach(manager, top, nodes, async ({ id }) => {
      const thread = manager.get(id);
      if (thread) await manager.unload(thread, options);
      return id;
    });
    await then(nodes, ids);
  });
}

/** A worktree that cannot be removed safely is kept, with all the work in it. */
export async function discardWorktrees(manager: Manager, nodes: readonly AgentNode[]): Promise<void> {
  for (const node of nodes.toReversed()) {
    await discardWorktree(manager, node.worktree).catch((error: unknown) =>
      logError(`Keeping the worktree of ${node.path}`, error),
    );
    node.worktree = null;
  }
}

export function closeSubtree(manager: Manager, tree: AgentTree, top: AgentNode, ephemeral: boolean): Promise<void> {
  const close = async (nodes: AgentNode[], ids: string[]): Promise<void> => {
    if (!ephemeral) await manager.store.setEdges(ids, "Closed");
    for (const node of nodes) node.edge = "Closed";
    await discardWorktrees(manager, nodes);
  };
  return unloadSubtree(manager, tree, top, close, { closes: true });
}

/** Returns the agents whose turns were carried on. */
export async function continueSubtree(manager: Manager, tree: AgentTree, top: AgentNode): Promise<string[]> {
  const cutShort = new Set(
    (await manager.store.tree(tree.rootId)).flatMap((agent) => (agent.cutShort ? [agent.thread.id] : [])),
  );
  const nodes = subtreeOf(top).filter(({ id, edge }) => cutShort.has(id) && edge !== "Closed");
  const started = await forEach(manager, top, nodes, async ({ id }) => {
    const { thread, commands } = await ensureLoaded(manager, id);
    thread.cause = manager.get(top.id)?.cause;
    return commands.call("continueTurn");
  });
  return nodes.flatMap(({ id }, index) => (started[index] ? [id] : []));
}

export const reportOf = (tree: AgentTree, node: AgentNode, session?: SessionReport): AgentReport => ({
  threadId: node.id,
  parentThreadId: node.ancestors[0]?.id ?? null,
  path: node.path,
  edge: node.edge,
  ...(session ?? { state: NOT_LOADED_STATE, since: node.since, detail: null }),
  tokens: tree.ledger.tokensOf(node),
  tokenBudget: tree.budgetOf(node),
});

export const readSubtree = (manager: Manager, tree: AgentTree, top: AgentNode): Promise<AgentReport[]> =>
  Promise.all(
    subtreeOf(top)
      .filter((node) => !node.spawning)
      .map(async (node) => {
        const asked = manager.get(node.id)?.session?.commands.call("report");
        return reportOf(tree, node, await asked?.catch(() => undefined));
      }),
  );
