// Answers the server's requests: calls of tools, which may spawn subagents, and approvals.
import * as z from "zod";
import { invalidRequest } from "../protocol/errors.ts";
import { runCheck, type ToolContext } from "./definitions.ts";
import type { EventRouter } from "./event-router.ts";
import type { ApprovalRequest } from "./events.ts";
import { checkOptions } from "./options.ts";
import { type Spawner, spawn } from "./spawn.ts";
import type { TreeNode } from "./watched-tree.ts";

const ToolCall = z.object({
  threadId: z.string(),
  callId: z.string(),
  tool: z.string(),
  arguments: z.unknown(),
  approved: z.boolean().nullish(),
});

function contextFor(router: EventRouter, node: TreeNode, threadId: string, callId: string): ToolContext<never> {
  const { turnSignal: signal, approve, context, path, tree } = node;
  const spawner: Spawner = {
    router,
    callId,
    owner: { id: threadId, rootId: tree.rootId, path },
    inherited: { signal, approve, context },
    defaultKey: (identity) => node.callKeys.next(identity, callId),
  };
  return {
    threadId,
    signal,
    context: context as never,
    spawn(agent, task, options = {}) {
      checkOptions("spawn", options);
      return spawn(spawner, agent, task, options);
    },
  };
}

async function callTool(router: EventRouter, node: TreeNode, params: unknown): Promise<object> {
  const { threadId, callId, tool: name, arguments: args, approved } = ToolCall.parse(params);
  const { agent } = node;
  const tool = agent?.tools.get(name);
  if (!agent || !tool) throw invalidRequest(`The program that defined ${name} for this agent is not connected.`);
  const given = contextFor(router, node, threadId, callId);
  const call = await tool.parse(args);
  await runCheck(agent, "checkCall", { tool: name, input: call.input }, given.context);
  if (!approved && (await call.needsApproval(given.context))) return { needsApproval: true };
  return { success: true, contentItems: [{ type: "inputText", text: await call.run(given) }] };
}

/** An error leaves the request to any other client that watches the thread. With none, an approval is declined. */
export async function answer(router: EventRouter, method: string, params: Record<string, unknown>): Promise<object> {
  const node = router.nodeOf(params.threadId) ?? (await router.locate(String(params.threadId)));
  if (!node) throw invalidRequest("No run of this client is on that thread.");
  await node.claimed;
  node.noteRequest();
  if (method === "item/tool/call") return callTool(router, node, params);
  const decision = (await node.approve?.({ method, params } as ApprovalRequest)) ?? "decline";
  // Any reply would settle it, an error too.
  if (decision === "defer") return new Promise(() => {});
  return method === "mcpServer/elicitation/request" ? { action: decision, content: {} } : { decision };
}
