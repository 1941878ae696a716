import { sanitizeJson } from "../../protocol/json-limits.ts";
import type { CallItem } from "../../protocol/model-items.ts";
import { offeredName } from "../../tools/names.ts";

/** Arguments that are not JSON, or are nested too deep, reach the hook as the text that they are. */
function parseArguments(text: string): unknown {
  try {
    return sanitizeJson(JSON.parse(text));
  } catch {
    return text;
  }
}

const fieldOf = (input: unknown, name: string): unknown =>
  typeof input === "object" && input !== null ? Reflect.get(input, name) : input;

/** A call as PreToolUse and PostToolUse hooks are told of it, under the names that Codex's hooks match. */
export function toolHookFields(call: CallItem): Record<string, unknown> {
  const input = call.type === "function_call" ? parseArguments(call.arguments) : call.input;
  const fields = (tool_name: string, tool_input: unknown): Record<string, unknown> => ({
    tool_name,
    tool_input,
    tool_use_id: call.call_id,
  });
  const { namespace, name } = offeredName(call);
  if (namespace) return fields(namespace.startsWith("mcp__") ? `${namespace}__${name}` : name, input);
  if (name === "exec_command") return fields("Bash", { command: fieldOf(input, "cmd") ?? "" });
  if (name === "apply_patch") return fields("apply_patch", { command: fieldOf(input, "input") ?? "" });
  return fields(name, input);
}
