// Makes stored items fit for a request with `store: false`.
// The API looks up any item id that it is sent, and checks its form and its neighbours, so no id is sent.
import { type ContentPart, isOutput, type ModelItem, type ReasoningItem } from "../../protocol/model-items.ts";
import type { ModelProfile } from "../catalogue/catalogue.ts";
import { effortFor } from "../catalogue/efforts.ts";
import { CONTEXT_PREFIXES } from "../conversation/context.ts";
import { requestJson, wellFormedJson } from "../json.ts";
import { parseItem, SEAL } from "../stored-items.ts";
import { NO_IMAGES } from "../wire.ts";

const OWN_TYPES = new Set([
  "message",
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
const CONTEXT_OPENINGS = CONTEXT_PREFIXES.map(
  (prefix) => `{"type":"message","role":"user","content":[{"type":"input_text","text":"${prefix}`,
);

/** Reasoning can be restored from its ciphertext alone, and the API refuses its plain `content`. */
export const restorable = ({ type, summary, encrypted_content }: ReasoningItem): ReasoningItem | null =>
  encrypted_content && !encrypted_content.startsWith(SEAL) ? { type, encrypted_content, summary } : null;

/** Ends a cached prefix at a message of one text part. Without that, only a request's own end is cached. */
export const withBreakpoint = (json: string): string =>
  `${json.slice(0, -"}]}".length)},"prompt_cache_breakpoint":{"mode":"explicit"}}]}`;

const withoutImages = (parts: ContentPart[]): ContentPart[] =>
  parts.map((part) => (part.type === "input_image" ? { type: "input_text", text: NO_IMAGES } : part));

function rewritten(item: ModelItem, profile: ModelProfile): object | null {
  if (item.type === "reasoning") return restorable(item);
  if (item.type === "configuration_update") {
    const effort = profile.effortUpdates && item.reasoning?.effort && effortFor(profile, item.reasoning.effort);
    return effort ? { type: item.type, reasoning: { effort } } : null;
  }
  if (!OWN_TYPES.has(item.type)) return item;
  if (!profile.images && item.type === "message") item.content = withoutImages(item.content);
  if (!profile.images && isOutput(item) && Array.isArray(item.output)) item.output = withoutImages(item.output);
  return { ...item, id: undefined, sealed: undefined };
}

function unparsed(json: string, profile: ModelProfile): string | undefined {
  if (!profile.images && json.includes('"input_image"')) return undefined;
  if (profile.cacheBreakpoints && CONTEXT_OPENINGS.some((opening) => json.startsWith(opening)) && json.endsWith('"}]}'))
    return withBreakpoint(json);
  if (WITHOUT_ID.test(json)) return json;
  const head = WITH_ID.exec(json);
  return head ? head[1] + json.slice(head[0].length) : undefined;
}

/** The JSON to send for a stored item, or null to leave it out. */
export function replayed(json: string, profile: ModelProfile): string | null {
  const fast = unparsed(json, profile);
  if (fast) return wellFormedJson(fast);
  const item = rewritten(parseItem(json), profile);
  return item && requestJson(item);
}
