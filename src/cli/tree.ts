import type { AgentReport } from "../protocol/agents.ts";
import { type ChannelFlags, withServer } from "./channel.ts";
import { ageOf, columns, oneLine, printableJsonLine } from "./terminal-text.ts";

function cellsOf({ threadId, state, since, edge, tokens, tokenBudget, detail }: AgentReport): string[] {
  const leaf = edge === "Closed" ? edge : state.slice(state.lastIndexOf(".") + 1);
  return [
    leaf,
    state === "NotLoaded" ? "" : ageOf(since),
    tokenBudget === null ? `${tokens}` : `${tokens}/${tokenBudget}`,
    threadId,
    oneLine(detail ?? ""),
  ];
}

function rowsOf(agents: AgentReport[]): string[][] {
  const children = new Map<string | null, AgentReport[]>(agents.map(({ threadId }) => [threadId, []]));
  const tops: AgentReport[] = [];
  for (const agent of agents) (children.get(agent.parentThreadId) ?? tops).push(agent);

  const branch = (agent: AgentReport, label: string, indent: string): string[][] => [
    [label, ...cellsOf(agent)],
    ...(children.get(agent.threadId) ?? []).flatMap((child, at, { length }) => {
      const [twig, stem] = at === length - 1 ? ["└─ ", "   "] : ["├─ ", "│  "];
      return branch(child, indent + twig + oneLine(child.path.slice(agent.path.length + 1)), indent + stem);
    }),
  ];
  return tops.flatMap((top) => branch(top, oneLine(top.path), ""));
}

/** `heddle tree ID`. */
export async function runTree(threadId: string, flags: ChannelFlags & { json?: boolean }): Promise<void> {
  const { agents } = await withServer(flags, (rpc) => rpc.request("heddle/tree/read", { threadId }));
  const header = ["AGENT", "STATE", "FOR", "TOKENS", "THREAD", "WAITING ON"];
  process.stdout.write(flags.json ? agents.map(printableJsonLine).join("") : columns([header, ...rowsOf(agents)]));
}
