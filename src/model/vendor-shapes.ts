// Has the type checker compare the decoders' schemas with the vendors' SDKs. Requests use the SDKs' types directly.
import type * as Anthropic from "@anthropic-ai/sdk/resources/messages";
import type { ChatCompletionChunk } from "openai/resources/chat/completions";
import type { CompletionUsage } from "openai/resources/completions";
import type * as Responses from "openai/resources/responses/responses";
import type * as z from "zod";
import type * as anthropic from "./anthropic/decoder.ts";
import type * as chat from "./chat/decoder.ts";
import type * as responses from "./responses/decoder.ts";

type KeysOf<Union> = Union extends unknown ? keyof Union : never;

/** True if the schema accepts whatever the vendor sends, and reads no field that the vendor lacks but `Extra`. */
type Reads<Schema, Vendor, Extra = never> = [Vendor, keyof z.input<Schema>] extends [
  z.input<Schema>,
  KeysOf<Vendor> | Extra,
]
  ? true
  : false;

type All<Checks extends true[]> = Checks;

export type VendorShapes = All<
  [
    Reads<typeof responses.Ending, Responses.Response>,
    Reads<typeof responses.Reasoning, Responses.ResponseReasoningItem>,
    Reads<typeof responses.Call, Responses.ResponseFunctionToolCall | Responses.ResponseCustomToolCall>,
    Reads<typeof chat.Chunk, ChatCompletionChunk>,
    Reads<typeof chat.Usage, CompletionUsage>,
    Reads<typeof chat.Delta, ChatCompletionChunk.Choice.Delta, `reasoning${"" | "_content" | "_details"}`>,
    Reads<typeof chat.CallPiece, ChatCompletionChunk.Choice.Delta.ToolCall, "extra_content">,
    Reads<typeof anthropic.MessageStart, Anthropic.RawMessageStartEvent>,
    Reads<typeof anthropic.MessageDelta, Anthropic.RawMessageDeltaEvent>,
    Reads<typeof anthropic.Usage, Anthropic.Usage | Anthropic.MessageDeltaUsage>,
    Reads<typeof anthropic.Block, Anthropic.ContentBlock>,
    Reads<typeof anthropic.BlockDelta, Anthropic.RawContentBlockDelta>,
  ]
>;
