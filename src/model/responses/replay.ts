// Makes stored items fit for a request with `store: false`.
// The API looks up any item id that it is sent, and checks its form and its neighbours, so no id is sent.
import { parseItem, SEAL } from "../history.ts";

const OWN_TYPES = new Set([
  "message",
  "reasoning",
  "function_call",
  "custom_tool_call",
  "function_call_output",
  "custom_tool_call_output",
]);

// Heddle writes its items with their keys in a known order, so their first bytes tell all and they need no parsing.
const WITHOUT_ID = /^\{"type":"(?:message","role":"(?:user|developer)","content"|\w+_call_output","call_id")/;
const WITH_ID = new RegExp(
  String.raw`^(\{"type":"(?:message|reasoning|function_call|custom_tool_call)",)"id":"[\w-]*",` +
    `(?="role":"assistant"|"call_id"|"encrypted_content":"(?!"|${SEAL}))`,
);

function rewritten(json: string): string | null {
  const item = parseItem(json);
  if (!OWN_TYPES.has(item.type)) return json;
  if (item.type !== "reasoning") return JSON.stringify({ ...item, id: undefined });
  // Reasoning can be restored from its ciphertext alone, and the API refuses its plain `content`.
  const { type, summary, encrypted_content } = item;
  if (!encrypted_content || encrypted_content.startsWith(SEAL)) return null;
  return JSON.stringify({ type, encrypted_content, summary });
}

/** The JSON to send for a stored item, or null to leave it out. */
export function replayed(json: string): string | null {
  if (WITHOUT_ID.test(json)) return json;
  const head = WITH_ID.exec(json);
  return head ? head[1] + json.slice(head[0].length) : rewritten(json);
}
