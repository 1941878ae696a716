// Threads that are only in the store, as rows like those of the inspection stream. Reading them loads none.
import type { RpcClient } from "../../../client/rpc-client.ts";
import { type AgentRow, NOT_LOADED_STATE } from "../../../protocol/inspection.ts";
import type { Thread } from "../../../protocol/thread.ts";

const RECENT_THREADS = 100;

const rootRow = ({ id, name, preview, updatedAt }: Thread): AgentRow => ({
  threadId: id,
  parentThreadId: null,
  path: "/root",
  edge: null,
  state: NOT_LOADED_STATE,
  since: updatedAt * 1000,
  detail: null,
  tokens: 0,
  tokenBudget: null,
  title: (name ?? preview) || null,
  ephemeral: false,
});

export async function recentThreads(rpc: RpcClient): Promise<AgentRow[]> {
  const { data } = await rpc.request("thread/list", {
    limit: RECENT_THREADS,
    sortKey: "updated_at",
    modelProviders: [],
    sourceKinds: ["cli", "vscode", "exec", "appServer", "unknown"],
  });
  return data.map(rootRow);
}

/** The whole tree that a thread belongs to. */
export async function storedTree(rpc: RpcClient, threadId: string): Promise<AgentRow[]> {
  const { thread } = await rpc.request("thread/read", { threadId });
  if (thread.sessionId !== thread.id) return storedTree(rpc, thread.sessionId);
  const { agents } = await rpc.request("heddle/tree/read", { threadId });
  return agents.map((agent) => ({ ...rootRow(thread), ...agent, ...(agent.parentThreadId && { title: null }) }));
}
