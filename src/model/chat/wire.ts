// The Chat Completions API, as Ollama, vLLM, llama.cpp and OpenRouter serve it.
import type {
  ChatCompletionAssistantMessageParam,
  ChatCompletionContentPart,
  ChatCompletionMessageParam,
  ChatCompletionCreateParamsStreaming as Params,
} from "openai/resources/chat/completions";
import type { ContentPart } from "../../protocol/model-items.ts";
import { flatToolsOf } from "../flat-tools.ts";
import { unseal } from "../history.ts";
import { type AnsweredCall, callsOf, conversationOf, type Round } from "../rounds.ts";
import { bearer, tierOf, type Wire } from "../wire.ts";
import { ChatDecoder } from "./decoder.ts";
import { type Details, ownerOf, Thought } from "./thought.ts";

/** These refuse `max_tokens`, which is the only limit that Ollama reads. */
const OPENAI_REASONING_MODEL = /^(o\d|gpt-([5-9]|\d\d))/;

type AssistantMessage = ChatCompletionAssistantMessageParam & {
  reasoning?: string;
  reasoning_content?: string;
  reasoning_details?: Details;
};

const isImage = ({ type }: ContentPart): boolean => type === "input_image";
const joined = (parts: readonly object[]): string =>
  parts.flatMap((part) => ("text" in part ? [part.text] : [])).join("\n\n");

function contentPart(part: ContentPart): ChatCompletionContentPart {
  if (part.type !== "input_image") return { type: "text", text: part.text };
  const detail = part.detail === "low" || part.detail === "high" ? part.detail : undefined;
  return { type: "image_url", image_url: { url: part.image_url, detail } };
}

function assistantMessage({ said }: Round, calls: AnsweredCall[], model: string): AssistantMessage {
  const message: AssistantMessage = { role: "assistant", content: joined(said) || null };
  if (calls.length > 0) {
    message.tool_calls = calls.map(({ id, name, input }) => ({
      type: "function",
      id,
      function: { name, arguments: JSON.stringify(input) },
    }));
  }
  for (const item of said.filter((entry) => entry.type === "reasoning")) {
    const thought = unseal(ownerOf(model), item, Thought);
    if (!thought) continue;
    if (item.content) message[thought.field] = (message[thought.field] ?? "") + joined(item.content);
    if (thought.details.length > 0)
      message.reasoning_details = [...(message.reasoning_details ?? []), ...thought.details];
  }
  return message;
}

function messagesOf(round: Round, model: string): ChatCompletionMessageParam[] {
  const calls = callsOf(round);
  const messages: ChatCompletionMessageParam[] = round.said.length > 0 ? [assistantMessage(round, calls, model)] : [];
  const told: ContentPart[] = [];
  for (const { id, output } of calls) {
    // A tool message holds text only, so its images follow in the user's.
    const images = output.filter(isImage);
    if (images.length > 0) told.push({ type: "input_text", text: `Images from the tool call ${id}:` }, ...images);
    messages.push({
      role: "tool",
      tool_call_id: id,
      content: joined(output) || (images.length > 0 ? "The images follow." : ""),
    });
  }
  told.push(...round.told);
  if (told.length > 0)
    messages.push({ role: "user", content: told.some(isImage) ? told.map(contentPart) : joined(told) });
  return messages;
}

export const chat: Wire = {
  path: "/chat/completions",
  headers: bearer,
  prepare(request, sink) {
    const { model, outputSchema: schema } = request;
    const tools = flatToolsOf(request.tools);
    const { system, rounds } = conversationOf(request, tools, (id) => id);
    const messages = rounds.flatMap((round) => messagesOf(round, model));
    const limit = request.maxOutputTokens ?? undefined;
    const params: Params = {
      model,
      stream: true,
      stream_options: { include_usage: true },
      messages: system ? [{ role: "system", content: system }, ...messages] : messages,
      ...(tools.functions.length > 0 && {
        tools: tools.functions.map((definition) => ({ type: "function", function: definition })),
        parallel_tool_calls: true,
      }),
      ...(OPENAI_REASONING_MODEL.test(model) ? { max_completion_tokens: limit } : { max_tokens: limit }),
      reasoning_effort: (request.effort ?? undefined) as Params["reasoning_effort"],
      service_tier: tierOf(request) as Params["service_tier"],
      response_format: schema
        ? { type: "json_schema", json_schema: { name: "output", strict: true, schema } }
        : undefined,
    };
    const pastCallIds = new Set(rounds.flatMap(callsOf).map(({ id }) => id));
    return { body: [JSON.stringify(params)], decoder: new ChatDecoder(sink, tools, model, pastCallIds) };
  },
};
