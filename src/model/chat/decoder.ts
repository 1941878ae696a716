// Reads the chunks of the Chat Completions API.
import * as z from "zod";
import type { TokenCounts } from "../../protocol/model-items.ts";
import { finalFailure, reportedFailure } from "../failures.ts";
import type { FlatTools } from "../flat-tools.ts";
import { ItemWriter } from "../item-writer.ts";
import { parseJson } from "../json.ts";
import { seal } from "../stored-items.ts";
import type { ModelReply } from "../types.ts";
import { checked, type Decoder, newId, parseEvent, type ReplySink } from "../wire.ts";
import { addDetails, Details, ExtraContent, ownerOf, type Thought } from "./thought.ts";

const optionalText = z.string().nullish();
const count = z.number().nullish();

export const CallPiece = z.object({
  index: count,
  id: optionalText,
  function: z.object({ name: optionalText, arguments: optionalText }).nullish(),
  extra_content: ExtraContent.nullish(),
});
export const Delta = z.object({
  content: optionalText,
  refusal: optionalText,
  reasoning: optionalText,
  reasoning_content: optionalText,
  reasoning_details: Details.nullish(),
  tool_calls: z.array(CallPiece).nullish(),
});
export const Usage = z.object({
  prompt_tokens: count,
  completion_tokens: count,
  prompt_tokens_details: z.object({ cached_tokens: count, cache_write_tokens: count }).nullish(),
  completion_tokens_details: z.object({ reasoning_tokens: count }).nullish(),
});
export const Chunk = z.object({
  id: optionalText,
  choices: z.array(z.object({ delta: Delta.nullish(), finish_reason: optionalText })).nullish(),
  usage: Usage.nullish(),
});

function countsOf(usage: z.output<typeof Usage>): TokenCounts {
  const inputTokens = usage.prompt_tokens ?? 0;
  const outputTokens = usage.completion_tokens ?? 0;
  return {
    totalTokens: inputTokens + outputTokens,
    inputTokens,
    cachedInputTokens: usage.prompt_tokens_details?.cached_tokens ?? 0,
    cacheWriteInputTokens: usage.prompt_tokens_details?.cache_write_tokens ?? 0,
    outputTokens,
    reasoningOutputTokens: usage.completion_tokens_details?.reasoning_tokens ?? 0,
  };
}

interface PendingCall {
  id: string;
  name: string;
  json: string;
  extra?: ExtraContent | null;
}

export class ChatDecoder implements Decoder {
  readonly #sink: ReplySink;
  readonly #tools: FlatTools;
  readonly #writer: ItemWriter;
  readonly #owner: string;
  readonly #calls: PendingCall[] = [];
  readonly #callAt = new Map<number, PendingCall>();
  readonly #reply: ModelReply = { responseId: "", usage: null, truncated: false };
  #field: Thought["field"] = "reasoning";
  readonly #details: Details = [];
  #finishReason: string | null = null;

  constructor(sink: ReplySink, tools: FlatTools, model: string) {
    this.#sink = sink;
    this.#tools = tools;
    this.#owner = ownerOf(model);
    this.#writer = new ItemWriter(sink, () =>
      seal(this.#owner, { field: this.#field, details: this.#details.splice(0) }),
    );
  }

  read(data: string): ModelReply | undefined {
    if (data === "[DONE]") return this.#finish();
    const event = parseEvent(data);
    if (event.error || event.object === "error") throw reportedFailure(event);
    const { id, choices, usage } = checked(Chunk, event);
    if (id) this.#reply.responseId = id;
    if (usage) this.#reply.usage = countsOf(usage);
    const choice = choices?.[0];
    if (choice?.delta) this.#add(choice.delta);
    if (choice?.finish_reason) this.#finishReason = choice.finish_reason;
    return undefined;
  }

  /** Not every server sends `[DONE]`. */
  end(): ModelReply | undefined {
    return this.#finishReason ? this.#finish() : undefined;
  }

  #add(delta: z.output<typeof Delta>): void {
    const thought = delta.reasoning_content || delta.reasoning;
    if (thought || delta.reasoning_details?.length) {
      this.#writer.write("reasoning", thought ?? "");
      if (delta.reasoning_content) this.#field = "reasoning_content";
      addDetails(this.#details, delta.reasoning_details ?? []);
    }
    const text = delta.content || delta.refusal;
    if (text) this.#writer.write("text", text);
    for (const piece of delta.tool_calls ?? []) this.#addToCall(piece);
  }

  #addToCall({ index, id, function: piece, extra_content }: z.output<typeof CallPiece>): void {
    let call = this.#callAt.get(index ?? 0);
    // Some servers give every call the same index, or none.
    if (!call || (id && piece?.name && id !== call.id)) {
      call = { id: id ?? "", name: "", json: "" };
      this.#calls.push(call);
      this.#callAt.set(index ?? 0, call);
    }
    call.extra ??= extra_content;
    call.name ||= piece?.name ?? "";
    call.json += piece?.arguments ?? "";
  }

  /** Pieces of calls may interleave, so none is known to be whole before the end. */
  #finish(): ModelReply {
    if (this.#finishReason === "content_filter")
      throw finalFailure("The provider stopped the reply early: content_filter.");
    if (this.#finishReason === "error") throw reportedFailure({});
    const truncated = this.#finishReason === "length";
    this.#writer.end();
    for (const { id, name, json, extra } of this.#calls) {
      if (truncated && parseJson(json) === undefined) continue;
      const call = this.#tools.restore(name, id || newId("call"), json);
      this.#sink.itemDone(extra ? { sealed: seal(this.#owner, extra), ...call } : call);
    }
    return { ...this.#reply, truncated };
  }
}
