// What Anthropic's Messages API refuses.
import { hash } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import type { BetaContentBlockParam, MessageCreateParams } from "@anthropic-ai/sdk/resources/beta/messages";
import { checkDistinct, checkEffort, checkFunction, checkImages, demand } from "./rule.ts";

const MAX_NAME_LENGTH = 64;
const MAX_CACHE_MARKS = 4;
const MAX_OUTPUT_TOKENS = 128_000;
const ALWAYS_THINKS = /claude-(fable|(opus|sonnet)-5-[5-9])/;

type Message = MessageCreateParams["messages"][number];

const blocksOf = (message: Message | undefined): BetaContentBlockParam[] =>
  typeof message?.content === "string"
    ? [{ type: "text", text: message.content }]
    : ((message?.content ?? []) as BetaContentBlockParam[]);

/** A thinking block is signed together with all that came before its message. */
export const signatureFor = ({ system, tools }: MessageCreateParams, before: readonly Message[]): string =>
  `bound:${hash(
    "sha1",
    JSON.stringify([system, tools, before], (key, value) => (key === "cache_control" ? undefined : value)),
  )}`;

function checkSettings(request: MessageCreateParams, betas: string): void {
  const { model, max_tokens, thinking, output_config, tools = [] } = request;
  demand(max_tokens > 0 && max_tokens <= MAX_OUTPUT_TOKENS, `max_tokens: ${max_tokens} is out of range.`);
  demand(
    thinking?.type !== "disabled" || !ALWAYS_THINKS.test(model),
    "thinking.type: this model cannot be used with disabled.",
  );
  demand(
    thinking?.type !== "enabled" || thinking.budget_tokens < max_tokens,
    "max_tokens must exceed thinking.budget_tokens.",
  );
  demand(
    !(thinking && "block_binding" in thinking) || betas.includes("thinking-binding-controls"),
    "block_binding: extra inputs are not permitted.",
  );
  demand(!["none", "minimal"].includes(output_config?.effort ?? ""), "output_config.effort: invalid value.");
  checkEffort(output_config?.effort);
  const functions = tools.filter((tool) => "input_schema" in tool);
  checkDistinct(
    functions.map(({ name }) => name),
    "tool",
  );
  for (const { name, input_schema } of functions) {
    checkFunction(name, input_schema, MAX_NAME_LENGTH);
    for (const key of Object.keys(input_schema.properties ?? {}))
      demand(/^[\w.-]{1,64}$/.test(key), `tools.${name}: the property key '${key}' does not match the pattern.`);
  }
}

function checkMessage(request: MessageCreateParams, index: number, betas: string): void {
  const { messages, thinking } = request;
  const [message, at] = [messages[index] as Message, `messages.${index}`];
  if (message.role === "system") {
    demand(betas.includes("mid-conversation-output-config"), `${at}: unexpected role.`);
    return;
  }
  const blocks = blocksOf(message);
  demand(blocks.length > 0, `${at}: all messages must have content.`);
  const used = blocksOf(messages[index - 1]).flatMap((block) => (block.type === "tool_use" ? block.id : []));
  const answered = blocks.flatMap((block) => (block.type === "tool_result" ? block.tool_use_id : []));
  demand(
    used.toSorted().join() === answered.toSorted().join(),
    `${at}: each tool_use needs its tool_result right after it.`,
  );
  const drops = thinking?.type === "adaptive" && thinking.block_binding?.prefix_mismatch_behavior === "drop_block";
  for (const block of blocks) {
    if (block.type === "text") demand(block.text.trim(), `${at}: text blocks must not be blank.`);
    if (block.type === "tool_use") demand(/^[\w-]+$/.test(block.id), `${at}: tool_use.id does not match the pattern.`);
    if (block.type === "thinking" && block.signature.startsWith("bound:") && !drops)
      demand(
        block.signature === signatureFor(request, messages.slice(0, index)),
        `${at}: the thinking block is bound to another conversation.`,
      );
  }
}

export function checkAnthropic(request: MessageCreateParams, headers: IncomingHttpHeaders): void {
  const betas = String(headers["anthropic-beta"]);
  const { messages, system } = request;
  demand(headers["anthropic-version"], "anthropic-version: the header is required.");
  checkSettings(request, betas);
  demand(
    messages.findLast(({ role }) => role !== "system")?.role === "user",
    "The conversation must end with a user message.",
  );
  for (const index of messages.keys()) checkMessage(request, index, betas);
  const blocks = messages.flatMap(blocksOf);
  checkDistinct(
    blocks.flatMap((block) => (block.type === "tool_use" ? block.id : [])),
    "tool_use id",
  );
  const marks = [...(Array.isArray(system) ? system : []), ...blocks].filter((block) => "cache_control" in block);
  demand(marks.length <= MAX_CACHE_MARKS, `At most ${MAX_CACHE_MARKS} blocks may have cache_control.`);
  const nested = blocks.flatMap((block) =>
    block.type === "tool_result" && Array.isArray(block.content) ? block.content : [],
  );
  const sources = [...blocks, ...nested].flatMap((block) => (block.type === "image" ? block.source : []));
  checkImages(
    sources.flatMap((source) => (source.type === "base64" ? `data:${source.media_type};base64,${source.data}` : [])),
  );
}
