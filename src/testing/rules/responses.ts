// What OpenAI's Responses API refuses.
import type { ScriptItem, ScriptRequest } from "../steps.ts";
import { checkDistinct, checkEffort, checkFunction, checkImages, checkOutputFormat, demand } from "./rule.ts";

const RESERVED_NAMESPACES = ["collaboration", "web", "image_gen", "browser", "computer", "python", "functions"];
const MAX_NAME_LENGTH = 128;
const MAX_CALL_ID_LENGTH = 64;
const STORED_TYPES = ["message", "reasoning", "function_call", "custom_tool_call"];

function checkTools({ tools = [] }: ScriptRequest): void {
  checkDistinct(
    tools.map(({ type, name }) => (type === "namespace" ? `${name}.` : name)),
    "tool",
  );
  for (const tool of tools) {
    if (tool.type === "function") checkFunction(tool.name, tool.parameters, MAX_NAME_LENGTH);
    if (tool.type !== "namespace") continue;
    demand(
      !RESERVED_NAMESPACES.includes(tool.name),
      `Invalid Value: 'tools'. The namespace '${tool.name}' is reserved.`,
    );
    demand(tool.tools.length > 0, `The namespace '${tool.name}' has no tools.`);
    for (const { name, parameters } of tool.tools) checkFunction(name, parameters, MAX_NAME_LENGTH);
  }
}

function checkItem(item: ScriptItem, at: string, before: ScriptItem | undefined): void {
  const { type = "message", call_id = "", name = "" } = item;
  demand(!item.id || !STORED_TYPES.includes(type), `${at}: the item '${item.id}' is not found, as store is false.`);
  demand(!("sealed" in item), `Unknown parameter: '${at}.sealed'.`);
  if (type === "configuration_update") demand(before?.type !== type, `${at}: updates cannot be consecutive.`);
  if (type !== "function_call" && type !== "custom_tool_call") return;
  demand(call_id !== "" && call_id.length <= MAX_CALL_ID_LENGTH, `Invalid '${at}.call_id'.`);
  demand(/^[\w-]+$/.test(name), `Invalid '${at}.name'.`);
}

function checkPairs(input: readonly ScriptItem[]): void {
  const calls = input.filter(({ type }) => type === "function_call" || type === "custom_tool_call");
  checkDistinct(
    calls.map(({ call_id = "" }) => call_id),
    "call_id",
  );
  const open = new Set<string>();
  for (const { type = "", call_id } of input) {
    if (type === "function_call" || type === "custom_tool_call") open.add(`${type}_output ${call_id}`);
    else if (/^(function|custom_tool)_call_output$/.test(type))
      demand(open.delete(`${type} ${call_id}`), `No tool call found for the output with call_id ${call_id}.`);
  }
  demand(open.size === 0, `No tool output found: ${[...open].join(", ")}.`);
}

export function checkResponses(request: ScriptRequest): void {
  const { input, text, reasoning } = request;
  checkTools(request);
  checkEffort(reasoning?.effort);
  if (text?.format) checkOutputFormat(text.format);
  for (const [index, item] of input.entries()) checkItem(item, `input[${index}]`, input[index - 1]);
  checkPairs(input);
  const parts = input.flatMap(({ content, output }) =>
    [content, output].flatMap((each) => (Array.isArray(each) ? each : [])),
  );
  checkImages(parts.flatMap((part) => ("image_url" in part && part.image_url) || []));
}
