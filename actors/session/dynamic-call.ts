// A call of a tool that the client runs.
import * as z from "zod";
import { describeIssues } from "../../src/protocol/errors.ts";
import { DynamicToolResult, type Item } from "../../src/protocol/items.ts";
import type { ContentPart, ToolOutput } from "../../src/protocol/model-items.ts";
import { parseArguments } from "../../src/tools/arguments.ts";
import type { CallPort, SessionPort } from "./call-ports.ts";
import type { ClientAnswer } from "./contract.ts";

/** A client's answer for a call that it will make only once a person has approved it. */
const NeedsApproval = z.object({ needsApproval: z.literal(true) });
const DECLINED: ClientAnswer = {
  result: { success: false, contentItems: [{ type: "inputText", text: "The call was declined, and did not run." }] },
};

function resultOf(answer: ClientAnswer): DynamicToolResult {
  const failure = (text: string): DynamicToolResult => ({
    success: false,
    contentItems: [{ type: "inputText", text }],
  });
  if ("error" in answer) return failure(`The tool failed: ${answer.error}`);
  const { data, error } = DynamicToolResult.safeParse(answer.result);
  return error ? failure(`The tool's answer was not valid: ${describeIssues(error)}`) : data;
}

function outputOf({ contentItems }: DynamicToolResult): ToolOutput {
  const [first] = contentItems;
  if (contentItems.length <= 1 && first?.type !== "inputImage") return first?.text ?? "";
  return contentItems.map(
    (part): ContentPart =>
      part.type === "inputText"
        ? { type: "input_text", text: part.text }
        : { type: "input_image", image_url: part.imageUrl },
  );
}

export async function callDynamicTool({ asks }: SessionPort, call: CallPort): Promise<ToolOutput> {
  const { context } = call;
  const { call_id: callId, name: tool, namespace = null } = call.item;
  const named = { namespace, tool, arguments: parseArguments(call.item, z.unknown()) };
  const item: Item<"dynamicToolCall"> = {
    type: "dynamicToolCall",
    id: callId,
    ...named,
    status: "inProgress",
    contentItems: null,
    success: null,
    durationMs: null,
  };
  context.startItem(item);
  const startedAtMs = Date.now();
  const params = { threadId: context.thread.id, turnId: context.turnId, callId, ...named };
  const ask = (more?: object): Promise<ClientAnswer> =>
    call.waitFor("client", `the client's tool ${tool}`, () =>
      asks.ask("item/tool/call", { ...params, ...more }, context.signal),
    );
  let answer = await ask();
  if ("result" in answer && NeedsApproval.safeParse(answer.result).success) {
    const action = `${namespace ? `${namespace}.` : ""}${tool} ${JSON.stringify(named.arguments)}`;
    const approved = await context.approve({
      method: "heddle/tool/requestApproval",
      params: named,
      action,
      keys: [`tool ${action}`],
    });
    answer = approved ? await ask({ approved }) : DECLINED;
  }
  const result = resultOf(answer);
  context.completeItem({
    ...item,
    ...result,
    status: result.success ? "completed" : "failed",
    durationMs: Date.now() - startedAtMs,
  });
  return outputOf(result);
}
