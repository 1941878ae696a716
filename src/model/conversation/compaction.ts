// What a compaction asks for, and what it keeps.
import { BYTES_PER_TOKEN, type ModelItem, textMessage, textOf } from "../../protocol/model-items.ts";
import { CONTEXT_PREFIXES } from "./context.ts";

export const COMPACTION_PROMPT =
  "This conversation is about to be replaced by your summary of it. Write what you would need in order to carry on: " +
  "the goal and its constraints, what is done, what was decided and why, what remains, and the exact names, paths " +
  "and values that matter. Be brief, and call no tools.";

const SUMMARY_HEADING = "Summary of the conversation so far, written when it was compacted:";
const NOT_THE_USERS = [...CONTEXT_PREFIXES, SUMMARY_HEADING, "<turn_aborted>"];
const MAX_KEPT_TOKENS = 20_000;

/** The newest of the user's messages that fit, then the summary. */
export function compactedHistory(input: readonly string[], summary: string, tokenLimit: number): ModelItem[] {
  const kept: ModelItem[] = [textMessage("user", `${SUMMARY_HEADING}\n\n${summary}`)];
  let room = Math.min(MAX_KEPT_TOKENS, tokenLimit / 4) * BYTES_PER_TOKEN;
  for (const json of input.toReversed()) {
    const item: ModelItem = JSON.parse(json);
    const text = item.type === "message" && item.role === "user" ? textOf(item.content) : "";
    if (text === "" || NOT_THE_USERS.some((prefix) => text.startsWith(prefix))) continue;
    const fitting = text.length <= room ? text : `${text.slice(0, room).replace(/\p{Surrogate}/gu, "")}\n[truncated]`;
    kept.push(textMessage("user", fitting));
    room -= text.length;
    if (room <= 0) break;
  }
  return kept.reverse();
}

/** The newer half of a history that is too long even to be summarised, beginning at a message or a call. */
export function newerHalf(input: readonly string[]): string[] {
  const open = new Set<string>();
  return input.slice(Math.ceil(input.length / 2)).filter((json) => {
    const item: ModelItem = JSON.parse(json);
    if (!("call_id" in item)) return true;
    return item.type.endsWith("_output") ? open.has(item.call_id) : open.add(item.call_id);
  });
}
