// The scripted model's side of the Chat Completions API.
import type {
  ChatCompletionChunk,
  ChatCompletionCreateParams,
  ChatCompletionMessageParam,
} from "openai/resources/chat/completions";
import { type Dialect, flatCall, INPUT_TOKENS, OUTPUT_TOKENS, thoughtOf } from "./dialect.ts";
import { checkChat, isGemini } from "./rules/chat.ts";
import { nextId, type ScriptItem } from "./steps.ts";

const usage = {
  prompt_tokens: INPUT_TOKENS,
  completion_tokens: OUTPUT_TOKENS,
  total_tokens: INPUT_TOKENS + OUTPUT_TOKENS,
};

function itemsOf(message: ChatCompletionMessageParam): ScriptItem[] {
  const { role } = message;
  const content = Array.isArray(message.content)
    ? message.content.filter((part) => part.type === "text")
    : message.content;
  if (role === "tool")
    return [{ type: "function_call_output", call_id: message.tool_call_id, output: String(content) }];
  const calls = (role === "assistant" && message.tool_calls) || [];
  return [
    ...(content ? [{ type: "message", role: role === "system" ? "developer" : role, content }] : []),
    ...calls.flatMap((call) =>
      call.type === "function" ? [{ type: "function_call", call_id: call.id, ...call.function }] : [],
    ),
  ];
}

export const chat: Dialect = {
  inputOf: (body) => (body as ChatCompletionCreateParams).messages.flatMap(itemsOf),
  check: (request) => checkChat(request as unknown as ChatCompletionCreateParams),
  begin(send, { model }) {
    const head = { id: nextId("chatcmpl"), object: "chat.completion.chunk", created: 0, model: "scripted" } as const;
    let calls = 0;
    const chunk = (delta: ChatCompletionChunk.Choice.Delta, finish_reason: "stop" | "tool_calls" | null = null): void =>
      send({ ...head, choices: [{ index: 0, delta, finish_reason }] } satisfies ChatCompletionChunk);
    chunk({ role: "assistant" });
    return {
      say(pieces): void {
        for (const content of pieces) chunk({ content });
      },
      think: (item) => chunk({ reasoning_content: thoughtOf(item) } as ChatCompletionChunk.Choice.Delta),
      item(item): void {
        const { id, name, json } = flatCall(item);
        const signed = isGemini(model) &&
          calls === 0 && { extra_content: { google: { thought_signature: `signed:${id}` } } };
        chunk({
          tool_calls: [{ index: calls++, id, type: "function", function: { name, arguments: json }, ...signed }],
        });
      },
      end(): void {
        chunk({}, calls > 0 ? "tool_calls" : "stop");
        send({ ...head, choices: [], usage } satisfies ChatCompletionChunk);
        send("[DONE]");
      },
    };
  },
};
