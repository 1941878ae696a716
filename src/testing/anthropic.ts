// The scripted model's side of Anthropic's Messages API.
import type {
  ContentBlockParam,
  MessageCreateParams,
  RawContentBlockDelta,
} from "@anthropic-ai/sdk/resources/messages";
import { type Dialect, flatCall, INPUT_TOKENS, OUTPUT_TOKENS, thoughtOf } from "./dialect.ts";
import { checkAnthropic, signatureFor } from "./rules/anthropic.ts";
import { nextId, type ScriptItem } from "./steps.ts";

const blocksOf = <Block>(content: string | Block[] = []): (Block | { type: "text"; text: string })[] =>
  typeof content === "string" ? [{ type: "text", text: content }] : content;

function itemsOf(role: string, block: ContentBlockParam): ScriptItem[] {
  if (block.type === "text") return [{ type: "message", role, content: block.text }];
  if (block.type === "tool_use") {
    return [{ type: "function_call", call_id: block.id, name: block.name, arguments: JSON.stringify(block.input) }];
  }
  if (block.type !== "tool_result") return [];
  const output = blocksOf(block.content).map((part) => (part.type === "text" ? part.text : ""));
  return [{ type: "function_call_output", call_id: block.tool_use_id, output: output.join("") }];
}

export const anthropic: Dialect = {
  inputOf(body) {
    const { system, messages } = body as MessageCreateParams;
    return [{ role: "developer", content: system }, ...messages].flatMap(({ role, content }) =>
      blocksOf<ContentBlockParam>(content).flatMap((block) => itemsOf(role, block)),
    );
  },
  check: (request) => checkAnthropic(request as never, request.headers),
  begin(send, request) {
    let blocks = 0;
    let stop_reason = "end_turn";
    const stream = (content_block: object, deltas: RawContentBlockDelta[]): void => {
      const index = blocks++;
      send({ type: "content_block_start", index, content_block });
      for (const delta of deltas) send({ type: "content_block_delta", index, delta });
      send({ type: "content_block_stop", index });
    };
    const usage = { input_tokens: INPUT_TOKENS, output_tokens: 0 };
    send({
      type: "message_start",
      message: { id: nextId("msg"), type: "message", role: "assistant", content: [], usage },
    });
    return {
      say: (pieces) =>
        stream(
          { type: "text", text: "" },
          pieces.map((text) => ({ type: "text_delta", text })),
        ),
      think: (item) =>
        stream({ type: "thinking", thinking: "" }, [
          { type: "thinking_delta", thinking: thoughtOf(item) },
          { type: "signature_delta", signature: signatureFor(request as never, request.messages as never) },
        ]),
      item(item): void {
        const { id, name, json = "" } = flatCall(item);
        stop_reason = "tool_use";
        stream({ type: "tool_use", id, name, input: {} }, [{ type: "input_json_delta", partial_json: json }]);
      },
      end(): void {
        send({ type: "message_delta", delta: { stop_reason }, usage: { output_tokens: OUTPUT_TOKENS } });
        send({ type: "message_stop" });
      },
    };
  },
};
