// For servers that speak the Responses API but know only plain functions, and would skip other tools without a word.
import type { ModelItem } from "../../protocol/model-items.ts";
import type { FlatTools } from "../flat-tools.ts";
import { legalName } from "../names.ts";
import { conversationOf, type Round, textResults } from "../rounds.ts";
import { SEAL } from "../stored-items.ts";
import type { ModelRequest } from "../types.ts";
import type { ReplySink } from "../wire.ts";
import { restorable } from "./replay.ts";

function saidItem(entry: Round["said"][number], { profile }: ModelRequest): ModelItem | null {
  if (entry.type === "text")
    return { type: "message", role: "assistant", content: [{ type: "output_text", text: entry.text }] };
  if (entry.type === "call")
    return { type: "function_call", call_id: entry.id, name: entry.name, arguments: JSON.stringify(entry.input) };
  if (!profile.localServer) return restorable(entry);
  // A local server has no key to decrypt with, and reads its reasoning back as plain text.
  const { type, summary, content, encrypted_content } = entry;
  return content && !encrypted_content?.startsWith(SEAL) ? { type, summary, content } : null;
}

/** Many chat templates take one system message, at the start, so the history is arranged as for Chat Completions. */
export function flatInput(request: ModelRequest, tools: FlatTools): ModelItem[] {
  const { system, rounds } = conversationOf(request, tools, legalName);
  const items: ModelItem[] = system
    ? [{ type: "message", role: "system", content: [{ type: "input_text", text: system }] }]
    : [];
  for (const round of rounds) {
    const { results, told } = textResults(round);
    for (const entry of round.said) {
      const item = saidItem(entry, request);
      if (item) items.push(item);
    }
    for (const { id, text } of results) items.push({ type: "function_call_output", call_id: id, output: text });
    if (told.length > 0) items.push({ type: "message", role: "user", content: told });
  }
  return items;
}

/** Gives each call its tool's real name and kind back. */
export const restoringCalls = (sink: ReplySink, tools: FlatTools): ReplySink => ({
  ...sink,
  itemDone: (item) =>
    sink.itemDone(
      item.type === "function_call" && !item.namespace ? tools.restore(item.name, item.call_id, item.arguments) : item,
    ),
});
