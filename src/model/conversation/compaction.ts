// What a compaction asks for, and what it keeps.
import { BYTES_PER_TOKEN, isCall, isOutput, type ModelItem, textMessage, textOf } from "../../protocol/model-items.ts";
import { parseItem } from "../stored-items.ts";
import { clipText } from "./clip.ts";
import { CONTEXT_PREFIXES } from "./context.ts";

export const COMPACTION_PROMPT =
  "This conversation is about to be replaced by your summary of it. Write what you would need in order to carry on: " +
  "the goal and its constraints, what is done, what was decided and why, what remains, and the exact names, paths " +
  "and values that matter. Be brief, and call no tools.";

const SUMMARY_HEADING = "Summary of the conversation so far, written when it was compacted:";
const NOT_THE_USERS = [...CONTEXT_PREFIXES, SUMMARY_HEADING, "<turn_aborted>"];
const MAX_KEPT_TOKENS = 20_000;

export const summaryMessage = (summary: string): ModelItem => textMessage("user", `${SUMMARY_HEADING}\n\n${summary}`);

/** The newest of the user's messages that fit, then the summary. */
export function compactedHistory(input: readonly string[], summary: string, roomChars: number): ModelItem[] {
  const kept: ModelItem[] = [summaryMessage(summary)];
  let room = Math.min(MAX_KEPT_TOKENS * BYTES_PER_TOKEN, roomChars);
  for (const json of input.toReversed()) {
    const item: ModelItem = JSON.parse(json);
    const text = item.type === "message" && item.role === "user" ? textOf(item.content) : "";
    if (text === "" || NOT_THE_USERS.some((prefix) => text.startsWith(prefix))) continue;
    kept.push(textMessage("user", clipText(text, room)));
    room -= text.length;
    if (room <= 0) break;
  }
  return kept.reverse();
}

function asText(item: ModelItem): string | null {
  if (item.type === "message") return `[${item.role}]\n${textOf(item.content)}`;
  if (isCall(item)) return `[call of ${item.name}]\n${item.type === "function_call" ? item.arguments : item.input}`;
  return isOutput(item) ? `[output]\n${typeof item.output === "string" ? item.output : textOf(item.output)}` : null;
}

/** A history as plain text, one passage for each item. Text can be cut anywhere, and every provider takes it. */
export const passagesOf = (input: readonly string[]): string[] =>
  input.flatMap((json) => asText(parseItem(json)) ?? []);

/** As many of the first passages as fit. One that would take more than half of the room loses its middle. */
export function firstPassages(passages: readonly string[], roomChars: number): string[] {
  const taken: string[] = [];
  let room = roomChars;
  for (const passage of passages) {
    const clipped = clipText(passage, roomChars / 2);
    room -= clipped.length;
    if (room < 0 && taken.length > 0) break;
    taken.push(clipped);
  }
  return taken;
}
