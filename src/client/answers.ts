// Answers the server's requests: calls of tools, which may spawn subagents, and approvals.
import { randomUUID } from "node:crypto";
import * as z from "zod";
import { invalidRequest } from "../protocol/errors.ts";
import type { DynamicToolResult } from "../protocol/items.ts";
import { AgentThread } from "./agent-thread.ts";
import type { ToolContext } from "./definitions.ts";
import type { EventRouter } from "./event-router.ts";
import type { ApprovalRequest } from "./events.ts";
import type { TreeNode } from "./watched-tree.ts";

const ToolCall = z.object({ threadId: z.string(), callId: z.string(), tool: z.string(), arguments: z.unknown() });

function spawner(
  router: EventRouter,
  parent: TreeNode,
  caller: { threadId: string; callId: string },
  signal: AbortSignal,
): ToolContext["spawn"] {
  return (agent, message, options = {}) => {
    const { rootId } = parent.tree;
    const agentThread = new AgentThread(router, agent);
    const task_name = `${options.name ?? "task"}__${randomUUID().slice(0, 8)}`;
    return agentThread.run(
      async (watcher) => {
        // The name is chosen here, so the child's node is ready for what overtakes the reply.
        const { tree, path } = agentThread.attach(watcher, { rootId, path: `${parent.path}/${task_name}` });
        const child = await router.rpc.request("heddle/agent/spawn", {
          ...agent.settings,
          ...caller,
          task_name,
          message,
          reasoning_effort: agent.effort,
          output_schema: agent.output.jsonSchema,
          cwd: options.cwd,
          workspace: options.workspace,
          token_budget: options.tokenBudget,
          fork_turns: options.inheritHistory ? "all" : "none",
          // The tool's result is how the parent's model hears of it.
          mailAnswers: false,
        });
        router.identify(tree, path, child.threadId);
        agentThread.thread = { id: child.threadId, rootId, path, branch: child.branch };
        return null;
      },
      { signal: options.signal, approve: options.approve ?? parent.approve },
      signal,
    );
  };
}

async function callTool(router: EventRouter, node: TreeNode, params: unknown): Promise<DynamicToolResult> {
  const { threadId, callId, tool: name, arguments: args } = ToolCall.parse(params);
  const tool = node.tools?.get(name);
  if (!tool) throw invalidRequest(`The program that defined ${name} for this agent is not connected.`);
  const signal = node.turnSignal;
  const text = await tool.call(args, { threadId, signal, spawn: spawner(router, node, { threadId, callId }, signal) });
  return { success: true, contentItems: [{ type: "inputText", text }] };
}

/** An error leaves the request to any other client that watches the thread. With none, an approval is declined. */
export async function answer(router: EventRouter, method: string, params: Record<string, unknown>): Promise<object> {
  const node = router.nodeOf(params.threadId) ?? (await router.locate(String(params.threadId)));
  if (!node) throw invalidRequest("No run of this client is on that thread.");
  if (method === "item/tool/call") return callTool(router, node, params);
  const decision = (await node.approve?.({ method, params } as ApprovalRequest)) ?? "decline";
  return method === "mcpServer/elicitation/request" ? { action: decision, content: {} } : { decision };
}
