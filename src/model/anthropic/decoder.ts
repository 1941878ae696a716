// Reads the events of Anthropic's Messages API.
import type { RawContentBlockDelta, RawMessageStreamEvent, StopReason } from "@anthropic-ai/sdk/resources/messages";
import * as z from "zod";
import type { ModelItem } from "../../protocol/model-items.ts";
import { brokenStream, finalFailure, reportedFailure } from "../failures.ts";
import type { FlatTools } from "../flat-tools.ts";
import { ItemWriter } from "../item-writer.ts";
import { seal } from "../stored-items.ts";
import type { ModelReply } from "../types.ts";
import { checked, type Decoder, newId, parseEvent, type ReplySink } from "../wire.ts";

/** What a reasoning item's seal holds: the signature of its thinking, or a redacted block. */
export const Signature = z.union([z.object({ signature: z.string().min(1) }), z.object({ data: z.string() })]);

const text = z.string().default("");
const count = z.number().nullish();

export const Usage = z.object({
  input_tokens: count,
  cache_read_input_tokens: count,
  cache_creation_input_tokens: count,
  output_tokens: count,
  output_tokens_details: z.object({ thinking_tokens: count }).nullish(),
});
type Usage = z.output<typeof Usage>;

export const MessageStart = z.object({ message: z.object({ id: text, usage: Usage.nullish() }) });
export const MessageDelta = z.object({
  delta: z.object({ stop_reason: z.string().nullish() }),
  usage: Usage.nullish(),
});
export const Block = z.object({
  type: z.string(),
  text,
  thinking: text,
  signature: text,
  data: text,
  id: text,
  name: text,
});
export const BlockDelta = z.object({ type: z.string(), text, thinking: text, signature: text, partial_json: text });

const OUT_OF_ROOM = new Set<string>(["max_tokens", "model_context_window_exceeded"] satisfies StopReason[]);

export class AnthropicDecoder implements Decoder {
  readonly #sink: ReplySink;
  readonly #tools: FlatTools;
  readonly #writer: ItemWriter;
  #signed: z.output<typeof Signature> = { signature: "" };
  /** From the first call on, items wait for the stop reason, which may say that they must be discarded. */
  #held: (ModelItem & { id: string })[] | null;
  /** Open until what follows shows that the token limit did not cut it short. */
  #call: { id: string; name: string; json: string } | null = null;
  #usage: Usage = {};
  #responseId = "";
  #stopReason = "";

  constructor(sink: ReplySink, tools: FlatTools, owner: string, hasFormat: boolean) {
    this.#held = hasFormat ? [] : null;
    this.#sink = sink;
    this.#tools = tools;
    this.#writer = new ItemWriter({ ...sink, itemDone: (item) => this.#done(item) }, () => seal(owner, this.#signed));
  }

  read(data: string): ModelReply | undefined {
    const event = parseEvent(data);
    switch (event.type as RawMessageStreamEvent["type"] | "error") {
      case "content_block_delta":
        this.#add(checked(BlockDelta, event.delta));
        break;
      case "content_block_start":
        this.#start(checked(Block, event.content_block));
        break;
      case "content_block_stop":
        this.#writer.end();
        break;
      case "message_start": {
        const { id, usage } = checked(MessageStart, event).message;
        this.#responseId = id;
        this.#usage = usage ?? {};
        break;
      }
      case "message_delta": {
        const { delta, usage } = checked(MessageDelta, event);
        this.#stopReason = delta.stop_reason ?? this.#stopReason;
        // Counts are running totals, and those that have not changed may be null.
        Object.assign(this.#usage, Object.fromEntries(Object.entries(usage ?? {}).filter(([, value]) => value)));
        break;
      }
      case "message_stop":
        return this.#finish();
      case "error":
        throw reportedFailure(event);
    }
    return undefined;
  }

  #start(block: z.output<typeof Block>): void {
    this.#endCall();
    if (block.type === "text" && block.text) this.#writer.write("text", block.text);
    else if (block.type === "tool_use") this.#call = { id: block.id || newId("call"), name: block.name, json: "" };
    else if (block.type === "thinking" || block.type === "redacted_thinking") {
      this.#writer.write("summary", block.thinking);
      this.#signed = block.type === "thinking" ? { signature: block.signature } : { data: block.data };
    }
  }

  #add(delta: z.output<typeof BlockDelta>): void {
    const type = delta.type as RawContentBlockDelta["type"];
    if (type === "text_delta") this.#writer.write("text", delta.text);
    else if (type === "thinking_delta") this.#writer.write("summary", delta.thinking);
    else if (type === "signature_delta") this.#signed = { signature: delta.signature };
    else if (type === "input_json_delta" && this.#call) this.#call.json += delta.partial_json;
  }

  #done(item: ModelItem & { id: string }): void {
    if (this.#held) this.#held.push(item);
    else this.#sink.itemDone(item);
  }

  #endCall(): void {
    const call = this.#call;
    this.#call = null;
    if (!call) return;
    this.#held ??= [];
    this.#held.push(this.#tools.restore(call.name, call.id, call.json));
  }

  #finish(): ModelReply {
    if (this.#stopReason === "refusal") throw finalFailure("The provider stopped the reply early: refusal.");
    if (this.#stopReason === "schema_enforcement_failed") throw brokenStream("the reply did not match its schema");
    const truncated = OUT_OF_ROOM.has(this.#stopReason);
    this.#writer.end();
    if (!truncated) this.#endCall();
    for (const item of this.#held ?? []) this.#sink.itemDone(item);
    const cachedInputTokens = this.#usage.cache_read_input_tokens ?? 0;
    const cacheWriteInputTokens = this.#usage.cache_creation_input_tokens ?? 0;
    // Anthropic's `input_tokens` leaves out what was read from the cache or written to it.
    const inputTokens = (this.#usage.input_tokens ?? 0) + cachedInputTokens + cacheWriteInputTokens;
    const outputTokens = this.#usage.output_tokens ?? 0;
    const reasoningOutputTokens = this.#usage.output_tokens_details?.thinking_tokens ?? 0;
    const totalTokens = inputTokens + outputTokens;
    const usage = {
      totalTokens,
      inputTokens,
      cachedInputTokens,
      cacheWriteInputTokens,
      outputTokens,
      reasoningOutputTokens,
    };
    const windowFull = this.#stopReason === "model_context_window_exceeded";
    return { responseId: this.#responseId, usage, truncated, windowFull };
  }
}
