// A session's side of an MCP call: the item, the approval and the output.
import * as z from "zod";
import { clipText } from "../../model/conversation/clip.ts";
import { invalidParams, invalidRequest, messageOf } from "../../protocol/errors.ts";
import type { Item, McpToolResult } from "../../protocol/items.ts";
import type { CallItem, ToolOutput } from "../../protocol/model-items.ts";
import { parseArguments } from "../../tools/arguments.ts";
import type { CallContext } from "../../tools/types.ts";
import { findMcpTool, type McpToolInfo } from "./offer.ts";
import { toolOutputOf } from "./tool-output.ts";

const MAX_ERROR_CHARS = 40_000;

/** One thread's view of the hub. */
export interface McpCaller {
  call(server: string, tool: string, args: unknown, callId: string): Promise<McpToolResult & { isError: boolean }>;
  cancel(callId: string): void;
}

const Arguments = z.record(z.string(), z.unknown());

/** An MCP server runs outside the sandbox, so a tool that may write needs consent. Throws unless it may run. */
async function getConsent(
  { server, name, description, readOnly }: McpToolInfo,
  args: unknown,
  context: CallContext,
): Promise<void> {
  const { approvalPolicy: policy, sandbox } = context.config.settings;
  if (readOnly || (policy === "never" && sandbox.type === "dangerFullAccess")) return;
  if (typeof policy === "string" ? policy === "never" : !policy.granular.mcp_elicitations) {
    throw invalidRequest("This MCP tool requires approval, and the approval policy does not allow asking.");
  }
  const approved = await context.approve({
    method: "mcpServer/elicitation/request",
    params: {
      serverName: server,
      environmentId: null,
      mode: "form",
      message: `Run the tool "${name}" of the MCP server ${server}?`,
      requestedSchema: { type: "object", properties: {} },
      _meta: {
        codex_approval_kind: "mcp_tool_call",
        persist: ["session"],
        tool_name: name,
        tool_description: description,
        tool_params: args,
      },
    },
    action: `Call the tool ${name} of the MCP server ${server} with ${JSON.stringify(args)}`,
    keys: [JSON.stringify(["mcp", server, name])],
  });
  if (!approved) throw invalidRequest("The MCP tool call was rejected by the user.");
}

export async function callMcpTool(
  tools: readonly McpToolInfo[],
  call: CallItem,
  context: CallContext,
  hub: McpCaller,
): Promise<ToolOutput> {
  const tool = findMcpTool(tools, call.namespace, call.name);
  if (!tool) throw invalidParams(`Unknown tool ${call.namespace}.${call.name}. Call one of the tools on offer.`);
  const args = call.type === "function_call" && call.arguments.trim() === "" ? {} : parseArguments(call, Arguments);
  const { server, name } = tool;
  const { signal } = context;
  const item: Item<"mcpToolCall"> = {
    type: "mcpToolCall",
    id: call.call_id,
    server,
    tool: name,
    status: "inProgress",
    arguments: args,
    result: null,
    error: null,
    durationMs: null,
  };
  let startedAtMs: number | undefined;
  const complete = (outcome: Partial<Item<"mcpToolCall">>): void =>
    context.completeItem({ ...item, durationMs: startedAtMs ? Date.now() - startedAtMs : 0, ...outcome });
  const cancel = (): void => hub.cancel(item.id);

  context.startItem(item);
  try {
    await getConsent(tool, args, context);
    signal.throwIfAborted();
    signal.addEventListener("abort", cancel);
    context.describe(`the tool ${name} of the MCP server ${server}`);
    startedAtMs = Date.now();
    const { isError, ...result } = await hub.call(server, name, args, item.id);
    complete({ status: isError ? "failed" : "completed", result });
    return toolOutputOf(result, isError);
  } catch (error) {
    signal.throwIfAborted();
    const message = clipText(messageOf(error), MAX_ERROR_CHARS);
    complete({ status: "failed", error: { message } });
    return message;
  } finally {
    signal.removeEventListener("abort", cancel);
  }
}
