// What servers of the Chat Completions API refuse. The name of the model selects a vendor's own rules.
import type { ChatCompletionCreateParams } from "openai/resources/chat/completions";
import { isObject, parseJson } from "../../model/json.ts";
import { checkDistinct, checkEffort, checkFunction, checkImages, checkOutputFormat, demand } from "./rule.ts";

const MAX_NAME_LENGTH = 64;
const MAX_CALL_ID_LENGTH = 40;

export const isGemini = (model: string): boolean => model.includes("gemini");

export function checkChat(request: ChatCompletionCreateParams): void {
  const { model, messages, tools = [], response_format } = request;
  const functions = tools.flatMap((tool) => (tool.type === "function" ? tool.function : []));
  checkDistinct(
    functions.map(({ name }) => name),
    "tool",
  );
  for (const { name, parameters } of functions) checkFunction(name, parameters, MAX_NAME_LENGTH);
  checkEffort(request.reasoning_effort);
  if (response_format?.type === "json_schema") checkOutputFormat(response_format.json_schema);

  const ids: string[] = [];
  const open = new Set<string>();
  for (const [index, message] of messages.entries()) {
    const at = `messages[${index}]`;
    if (message.role === "tool") {
      demand(open.delete(message.tool_call_id), `${at}: a tool message must answer a call of the message before.`);
      continue;
    }
    demand(open.size === 0, `${at}: every call must be followed by its tool message.`);
    demand(index === 0 || !["system", "developer"].includes(message.role), `${at}: a system message must come first.`);
    if (message.role !== "assistant") continue;
    demand(
      !/deepseek-(v4|flash)/.test(model) || "reasoning_content" in message,
      `${at}: reasoning_content must be passed back.`,
    );
    const calls = (message.tool_calls ?? []).filter((call) => call.type === "function");
    demand(
      !isGemini(model) || !calls[0] || "extra_content" in calls[0],
      `${at}: the call is missing a thought_signature.`,
    );
    for (const { id, function: call } of calls) {
      demand(id !== "" && id.length <= MAX_CALL_ID_LENGTH, `${at}: invalid id for a call.`);
      demand(isObject(parseJson(call.arguments)), `${at}: failed to parse tool call arguments.`);
      ids.push(id);
      open.add(id);
    }
  }
  demand(open.size === 0, "Every call must be followed by its tool message.");
  checkDistinct(ids, "id of a call");
  const parts = messages.flatMap(({ content, role }) => (role === "user" && Array.isArray(content) ? content : []));
  checkImages(parts.flatMap((part) => (part.type === "image_url" ? part.image_url.url : [])));
}
