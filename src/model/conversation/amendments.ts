// What to change in a request that a provider has turned down. An amendment is only a trial: the history takes it once
// the provider has accepted the amended request, so a refusal that has another cause costs the history nothing.
import { type ContentPart, isCall, isOutput, type ModelItem, type ToolOutput } from "../../protocol/model-items.ts";
import { isObject, parseJson } from "../json.ts";
import type { Refusal } from "../types.ts";
import { clipOutput } from "./clip.ts";
import { tokensIn } from "./tokens.ts";

/** By position in the history: an item's new JSON, or null to remove it. */
export type Edits = Map<number, string | null>;

export type OptionalSetting = "effort" | "verbosity" | "output format";

export type Amendment = { what: string } & ({ edits: Edits } | { without: OptionalSetting });

/** A refused request, with the amendments so far. */
export interface Refused {
  /** Null for an item that has been removed. */
  items: readonly (string | null)[];
  unansweredFrom: number;
  /** How many of the items were in an earlier request that was refused too. */
  refusedLength: number | null;
  settings: readonly OptionalSetting[];
}

const SETTING_WORDS: Record<OptionalSetting, RegExp> = {
  effort: /effort|support thinking|reasoning value|thinking\.type|adaptive thinking/i,
  verbosity: /verbosity/i,
  "output format": /response_format|text\.format|output_config\.format|output_format/i,
};
const IMAGE_WORDS = /image|vision|multimodal/i;
const TOO_MANY_WORDS = /too many|maximum (number )?of|at most|many-image/i;
const REASONING_WORDS = /reasoning|thinking|encrypted|signature|item type|type of 'item'/i;
/** The provider points into the conversation, or objects to what is said in it. */
const CONTENT_WORDS =
  /\b(input|messages|contents)[.[]\d|invalid_prompt|content.?(filter|policy|exists risk)|inspection|tool call arguments/i;

/** Below this, cutting an item gains too little. */
const MIN_OFFENDER_TOKENS = 2000;
const MAX_QUOTED_CHARS = 200;

const ROLES = new Set(["user", "assistant", "developer", "system"]);
const PART_TYPES = new Set(["input_text", "output_text", "input_image"]);

/** Undefined leaves the item alone, and null removes it. */
type Edit = (item: ModelItem, index: number) => ModelItem | null | undefined;

function editsOf({ items }: Refused, edit: Edit, from = 0, to = items.length): Edits {
  const edits: Edits = new Map();
  for (let index = from; index < to; index++) {
    const json = items[index];
    const edited = json ? edit(JSON.parse(json), index) : undefined;
    const next = edited && JSON.stringify(edited);
    if (next !== undefined && next !== json) edits.set(index, next);
  }
  return edits;
}

/** Changes what a message says or a tool returned. */
function withContent(item: ModelItem, change: (content: ToolOutput) => ToolOutput): ModelItem | undefined {
  if (isOutput(item)) return { ...item, output: change(item.output) };
  if (item.type !== "message") return undefined;
  const content = change(item.content);
  const type = item.role === "assistant" ? "output_text" : "input_text";
  return { ...item, content: typeof content === "string" ? [{ type, text: content }] : content };
}

const replacingParts =
  (isBad: (part: ContentPart) => boolean, text: string): Edit =>
  (item) =>
    withContent(item, (content) =>
      typeof content === "string"
        ? content
        : content.map((part) => (isBad(part) ? { type: "input_text", text } : part)),
    );

const emptying =
  (note: string): Edit =>
  (item) => {
    if (item.type === "function_call") return { ...item, arguments: "{}", sealed: undefined };
    if (item.type === "custom_tool_call") return { ...item, input: "", sealed: undefined };
    return item.type === "message" && !ROLES.has(item.role) ? null : (withContent(item, () => note) ?? null);
  };

/** Takes out all but plain messages, calls and outputs, which every provider reads. */
const plain =
  (note: string): Edit =>
  (item, index) => {
    if (item.type === "function_call" && !isObject(parseJson(item.arguments))) return emptying(note)(item, index);
    if (isCall(item)) return { ...item, sealed: undefined };
    if (item.type === "message" && !ROLES.has(item.role)) return null;
    return replacingParts(({ type }) => !PART_TYPES.has(type), note)(item, index) ?? null;
  };

/** The likeliest cure that has not been tried. A refusal that gives no hint is acted on only when it comes again. */
export function amendmentFor(refused: Refused, { reason, itemIndex }: Refusal, message: string): Amendment | undefined {
  const { items, unansweredFrom, refusedLength } = refused;
  const without = refused.settings.find((setting) => SETTING_WORDS[setting].test(reason));
  if (without && itemIndex === undefined && !CONTENT_WORDS.test(reason)) return { what: `the ${without}`, without };

  // The note may not quote a provider that objects to content, since that may quote the content.
  const note = (what: string, quote = ""): string =>
    `[${what} was set aside, because the provider refused it.${quote}]`;
  const images = replacingParts(
    ({ type }) => type === "input_image",
    note("An image", ` ${message.slice(-MAX_QUOTED_CHARS).toWellFormed()}`),
  );
  const emptied = emptying(note("This"));
  const outputs: Edit = (item, index) => (isOutput(item) ? emptied(item, index) : undefined);
  const repeated = refusedLength !== null;
  const blamesContent = repeated || CONTENT_WORDS.test(reason);
  const blamesImages = IMAGE_WORDS.test(reason);
  const named = itemIndex ?? -1;
  const replyFrom =
    items.findLastIndex(
      (json, index) => index < unansweredFrom && /^\{"type":"(\w+_output"|message","role":"[ud])/.test(json ?? ""),
    ) + 1;

  const cures: [applies: boolean, what: string, edit: Edit, from?: number, to?: number][] = [
    [named >= 0, "an image", images, named, named + 1],
    [named >= 0, "an item", emptied, named, named + 1],
    [blamesImages && TOO_MANY_WORDS.test(reason), "the older images", images, 0, unansweredFrom],
    [REASONING_WORDS.test(reason) && !blamesImages, "earlier reasoning", plain(note("A part"))],
    [true, "an image", images, unansweredFrom],
    [blamesImages, "the images", images],
    [blamesContent, "a tool's output", outputs, unansweredFrom],
    [blamesContent, "earlier reasoning", plain(note("A part"))],
    [repeated, "the images", images],
    [repeated, "a message", emptied, unansweredFrom, refusedLength ?? 0],
    [repeated && unansweredFrom > 0, "the model's last reply", emptied, replyFrom, unansweredFrom],
  ];
  for (const [applies, what, edit, from, to] of cures) {
    const edits = applies ? editsOf(refused, edit, from, to) : undefined;
    if (edits?.size) return { what, edits };
  }
  return undefined;
}

/** Cuts the one new item that an overflow is mostly due to, if there is one. All before it has fitted already. */
export function cutOffender(
  refused: Refused,
  { window, otherTokens, charsPerToken }: { window: number; otherTokens: number; charsPerToken: number },
): Amendment | undefined {
  const sizes = refused.items.map((json) => tokensIn([json ?? ""], charsPerToken));
  const total = sizes.reduce((sum, size) => sum + size, otherTokens);
  const largest = sizes.slice(refused.unansweredFrom).reduce((most, size) => Math.max(most, size), 0);
  if (largest < MIN_OFFENDER_TOKENS || largest < Math.min(total, window) / 2) return undefined;
  // A compaction can make room in the history, but not in the instructions and tools.
  const room = Math.max(window - otherTokens, MIN_OFFENDER_TOKENS);
  const maxChars = (Math.min(largest, room) / 2) * charsPerToken;
  const index = sizes.lastIndexOf(largest);
  const edits = editsOf(
    refused,
    (item) => withContent(item, (content) => clipOutput(content, maxChars)),
    index,
    index + 1,
  );
  return edits.size > 0 ? { what: "the middle of a long message or tool output", edits } : undefined;
}
