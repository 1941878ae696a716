// Reads the events of the Responses API.
import type { ResponseStreamEvent } from "openai/resources/responses/responses";
import * as z from "zod";
import type { ModelItem, TokenCounts } from "../../protocol/model-items.ts";
import { UNCOMPILED } from "../../protocol/parsing.ts";
import { brokenStream, finalFailure, reportedFailure } from "../failures.ts";
import type { ModelReply } from "../types.ts";
import { checked, type Decoder, newId, parseEvent, type ReplySink } from "../wire.ts";

const optionalText = z.string().nullish();
const count = z.number().catch(0);
const Texts = z.array(z.object({ text: optionalText, refusal: optionalText })).nullish();

const AnyItem = z.looseObject({ type: z.string(), id: optionalText, status: optionalText, phase: optionalText });
type AnyItem = z.output<typeof AnyItem>;
const Message = z.object({ content: Texts });
export const Reasoning = z.object({ summary: Texts, content: Texts, encrypted_content: optionalText });
export const Call = z.object({ call_id: z.string(), name: z.string(), namespace: optionalText });

export const Ending = z.object({
  id: z.string().catch(""),
  error: z.unknown().optional(),
  incomplete_details: z.object({ reason: optionalText }).nullish(),
  usage: z
    .object({
      input_tokens: count,
      output_tokens: count,
      total_tokens: z.number().nullish(),
      input_tokens_details: z.object({ cached_tokens: count, cache_write_tokens: z.number().nullish() }).nullish(),
      output_tokens_details: z.object({ reasoning_tokens: count }).nullish(),
    })
    .nullish(),
});

// No delta passes through a schema here, so each is used only a few times in a reply.
const shaped: typeof checked = (schema, value) => checked(schema, value, UNCOMPILED);

type Event = Record<string, unknown>;
type Streamed = "message" | "reasoning";

const partsOf = <Type extends string>(type: Type, parts: z.output<typeof Texts>): { type: Type; text: string }[] =>
  parts?.map(({ text, refusal }) => ({ type, text: text ?? refusal ?? "" })) ?? [];

// Deltas are the hot path, so their two fields are checked without zod.
function stringOf(value: unknown): string {
  if (typeof value === "string") return value;
  throw brokenStream("the model sent an event without its text");
}
const indexOf = (value: unknown): number => (typeof value === "number" ? value : 0);

/** Keeps what a later request needs, with the keys in the order that `replayed` knows. */
function wholeItem(item: AnyItem, id: string): ModelItem & { id: string } {
  const { type } = item;
  if (type === "message") {
    const content = partsOf("output_text", shaped(Message, item).content);
    return { type, id, role: "assistant", content, ...(item.phase && { phase: item.phase }) };
  }
  if (type === "reasoning") {
    const { summary, content, encrypted_content = null } = shaped(Reasoning, item);
    const plain = content?.length ? { content: partsOf("reasoning_text", content) } : {};
    return { type, id, ...plain, encrypted_content, summary: partsOf("summary_text", summary) };
  }
  if (type !== "function_call" && type !== "custom_tool_call") return { ...item, id } as ModelItem & { id: string };
  const { call_id, name, namespace } = shaped(Call, item);
  const call = { id, call_id, name, ...(namespace && { namespace }) };
  return type === "function_call"
    ? { type, ...call, arguments: stringOf(item.arguments) }
    : { type, ...call, input: stringOf(item.input) };
}

function countsOf(usage: NonNullable<z.output<typeof Ending>["usage"]>): TokenCounts {
  return {
    totalTokens: usage.total_tokens ?? usage.input_tokens + usage.output_tokens,
    inputTokens: usage.input_tokens,
    cachedInputTokens: usage.input_tokens_details?.cached_tokens ?? 0,
    cacheWriteInputTokens: usage.input_tokens_details?.cache_write_tokens ?? 0,
    outputTokens: usage.output_tokens,
    reasoningOutputTokens: usage.output_tokens_details?.reasoning_tokens ?? 0,
  };
}

function replyOf(response: unknown, truncated: boolean): ModelReply {
  const { id, usage, incomplete_details } = shaped(Ending, response);
  const reason = incomplete_details?.reason;
  if (truncated && reason !== "max_output_tokens") {
    throw finalFailure(`The provider stopped the reply early: ${reason ?? "no reason given"}.`);
  }
  return { responseId: id, usage: usage ? countsOf(usage) : null, truncated };
}

export class ResponsesDecoder implements Decoder {
  readonly #sink: ReplySink;
  /** The items that have started and not ended. */
  readonly #open: { type: Streamed; id: string }[] = [];

  constructor(sink: ReplySink) {
    this.#sink = sink;
  }

  read(data: string): ModelReply | undefined {
    if (data === "[DONE]") return undefined;
    const event = parseEvent(data);
    const sink = this.#sink;
    switch (event.type as ResponseStreamEvent["type"]) {
      case "response.output_text.delta":
      case "response.refusal.delta":
        sink.delta({ type: "text", itemId: this.#idOf("message", event.item_id), text: stringOf(event.delta) });
        break;
      case "response.reasoning_summary_text.delta":
        this.#thought("summary", event, event.summary_index);
        break;
      case "response.reasoning_text.delta":
        this.#thought("reasoning", event, event.content_index);
        break;
      case "response.reasoning_summary_part.added": {
        const itemId = this.#idOf("reasoning", event.item_id);
        sink.delta({ type: "summaryPart", itemId, index: indexOf(event.summary_index) });
        break;
      }
      case "response.output_item.added": {
        const { type, id, phase } = shaped(AnyItem, event.item);
        if (type === "message" || type === "reasoning") this.#start(type, id, phase);
        break;
      }
      case "response.output_item.done":
        this.#finish(shaped(AnyItem, event.item));
        break;
      case "response.completed":
        return replyOf(event.response, false);
      case "response.incomplete":
        return replyOf(event.response, true);
      case "response.failed":
        throw reportedFailure(shaped(Ending, event.response).error);
      case "error":
        throw reportedFailure(event);
    }
    return undefined;
  }

  #thought(type: "summary" | "reasoning", { item_id, delta }: Event, index: unknown): void {
    this.#sink.delta({ type, itemId: this.#idOf("reasoning", item_id), index: indexOf(index), text: stringOf(delta) });
  }

  #start(type: Streamed, given: unknown, phase?: string | null): string {
    const id = typeof given === "string" && given ? given : newId(type === "message" ? "msg" : "rs");
    this.#open.push({ type, id });
    this.#sink.itemStarted(
      type === "message"
        ? { type, id, role: "assistant", content: [], ...(phase && { phase }) }
        : { type, id, summary: [] },
    );
    return id;
  }

  /** Compatible servers leave out ids, or the event that adds an item. */
  #idOf(type: Streamed, given: unknown, phase?: string | null): string {
    const newest = this.#open[this.#open.length - 1];
    if (newest && newest.id === given) return newest.id;
    const open = this.#open.findLast(({ id }) => id === given) ?? this.#open.findLast((item) => item.type === type);
    return open?.id ?? this.#start(type, given, phase);
  }

  #finish(item: AnyItem): void {
    if (item.type === "message" || item.type === "reasoning") {
      const id = this.#idOf(item.type, item.id, item.phase);
      this.#open.splice(
        this.#open.findLastIndex((open) => open.id === id),
        1,
      );
      this.#sink.itemDone(wholeItem(item, id));
    } else if (item.status !== "incomplete") {
      // A call that the token limit cut short must not run.
      this.#sink.itemDone(wholeItem(item, item.id || newId("item")));
    }
  }
}
