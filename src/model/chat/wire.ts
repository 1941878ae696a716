// The Chat Completions API, as local servers, routers, Gemini and DeepSeek serve it.
import type {
  ChatCompletionAssistantMessageParam,
  ChatCompletionContentPart,
  ChatCompletionMessageFunctionToolCall,
  ChatCompletionMessageParam as Message,
  ChatCompletionCreateParamsStreaming as Params,
} from "openai/resources/chat/completions";
import type { ContentPart } from "../../protocol/model-items.ts";
import { flatToolsOf } from "../flat-tools.ts";
import { requestJson } from "../json.ts";
import { type AnsweredCall, callsOf, conversationOf, joinedText, type Round, textResults } from "../rounds.ts";
import { isStrict } from "../schemas/strict.ts";
import { unseal } from "../stored-items.ts";
import type { ModelRequest } from "../types.ts";
import { bearer, tierOf, type Wire } from "../wire.ts";
import { ChatDecoder } from "./decoder.ts";
import { type Details, ExtraContent, ownerOf, Thought } from "./thought.ts";

/** What Gemini documents for a call that it did not make itself. */
const UNSIGNED = { google: { thought_signature: "skip_thought_signature_validator" } };

type AssistantMessage = ChatCompletionAssistantMessageParam & {
  reasoning?: string;
  reasoning_content?: string;
  reasoning_details?: Details;
};

function contentPart(part: ContentPart): ChatCompletionContentPart {
  if (part.type !== "input_image") return { type: "text", text: part.text };
  const detail = part.detail === "low" || part.detail === "high" ? part.detail : undefined;
  return { type: "image_url", image_url: { url: part.image_url, detail } };
}

function toolCall(
  { id, name, input, sealed }: AnsweredCall,
  isFirst: boolean,
  { model, profile }: ModelRequest,
): ChatCompletionMessageFunctionToolCall & { extra_content?: ExtraContent } {
  const needsSignature = isFirst && profile.vendor === "google";
  const extra_content = unseal(ownerOf(model), sealed, ExtraContent) ?? (needsSignature ? UNSIGNED : undefined);
  return { type: "function", id, function: { name, arguments: JSON.stringify(input) }, extra_content };
}

function assistantMessage(round: Round, request: ModelRequest): AssistantMessage {
  const message: AssistantMessage = { role: "assistant", content: joinedText(round.said) || null };
  const calls = callsOf(round);
  if (calls.length > 0) message.tool_calls = calls.map((call, index) => toolCall(call, index === 0, request));
  for (const item of round.said.filter((entry) => entry.type === "reasoning")) {
    const thought = unseal(ownerOf(request.model), item.encrypted_content, Thought);
    if (!thought) continue;
    if (item.content) message[thought.field] = (message[thought.field] ?? "") + joinedText(item.content);
    if (thought.details.length > 0)
      message.reasoning_details = [...(message.reasoning_details ?? []), ...thought.details];
  }
  if (request.profile.vendor === "deepseek") message.reasoning_content ??= "";
  return message;
}

function messagesOf(round: Round, request: ModelRequest): Message[] {
  const { results, told } = textResults(round);
  const messages: Message[] = round.said.length > 0 ? [assistantMessage(round, request)] : [];
  for (const { id, text } of results) messages.push({ role: "tool", tool_call_id: id, content: text });
  // Claude's cache ends at the end of a part, so for it the parts stay apart.
  const asParts = request.profile.vendor === "anthropic" || told.some(({ type }) => type === "input_image");
  if (told.length > 0) messages.push({ role: "user", content: asParts ? told.map(contentPart) : joinedText(told) });
  return messages;
}

/** Through a router, Claude caches only up to a text part that is marked. */
function markForCache(message: Message | undefined): void {
  if (!message?.content) return;
  const parts = typeof message.content === "string" ? [{ type: "text", text: message.content }] : message.content;
  Object.assign(parts.findLast(({ type }) => type === "text") ?? {}, { cache_control: { type: "ephemeral" } });
  Object.assign(message, { content: parts });
}

export const chat: Wire = {
  path: "/chat/completions",
  headers: bearer,
  prepare(request, sink) {
    const { model, profile, outputSchema: schema } = request;
    const tools = flatToolsOf(request.tools);
    const { system, rounds } = conversationOf(request, tools, (id) => id);
    const opening: Message[] = system ? [{ role: "system", content: system }] : [];
    const byRound = rounds.map((round) => messagesOf(round, request));
    if (profile.vendor === "anthropic") for (const group of [opening, ...byRound.slice(-2)]) markForCache(group.at(-1));
    const limit = request.maxOutputTokens ?? undefined;
    const params: Params = {
      model,
      stream: true,
      stream_options: { include_usage: true },
      messages: [...opening, ...byRound.flat()],
      ...(tools.functions.length > 0 && {
        tools: tools.functions.map((definition) => ({ type: "function", function: definition })),
        parallel_tool_calls: true,
      }),
      // OpenAI refuses `max_tokens`, which is the only limit that Ollama reads.
      ...(profile.vendor === "openai"
        ? { max_completion_tokens: limit, prompt_cache_key: request.caller.sessionId }
        : { max_tokens: limit }),
      reasoning_effort: (request.effort ?? undefined) as Params["reasoning_effort"],
      verbosity: (request.verbosity ?? undefined) as Params["verbosity"],
      service_tier: tierOf(request) as Params["service_tier"],
      response_format: schema
        ? { type: "json_schema", json_schema: { name: "output", strict: isStrict(schema), schema } }
        : undefined,
    };
    return { body: [requestJson(params)], decoder: new ChatDecoder(sink, tools, model) };
  },
};
