import type { RpcClient } from "./rpc-client.ts";
import type { Usage } from "./run.ts";

export interface TurnRef {
  threadId: string;
  turnId: string;
}

/** Without a turn, that of the thread and all its descendants. */
export async function readUsage(rpc: RpcClient, target: { threadId: string; turnId?: string }): Promise<Usage> {
  const { inputTokens, cachedInputTokens, outputTokens, costUsd } = await rpc.request("heddle/usage/read", target);
  return { inputTokens, cachedInputTokens, outputTokens, costUsd };
}

export async function usageOfTurns(rpc: RpcClient, turns: TurnRef[]): Promise<Usage> {
  const distinct = new Map(turns.map((turn) => [turn.turnId, turn]));
  const usages = await Promise.all(Array.from(distinct.values(), (turn) => readUsage(rpc, turn)));
  const total = (field: keyof Usage): number => usages.reduce((sum, usage) => sum + (usage[field] ?? 0), 0);
  return {
    inputTokens: total("inputTokens"),
    cachedInputTokens: total("cachedInputTokens"),
    outputTokens: total("outputTokens"),
    costUsd: usages.some(({ costUsd }) => costUsd === null) ? null : total("costUsd"),
  };
}
