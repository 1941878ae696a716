// Anthropic's Messages API.
import { hash } from "node:crypto";
import type {
  Base64ImageSource,
  ContentBlockParam,
  ImageBlockParam,
  MessageParam,
  OutputConfig,
  MessageCreateParamsStreaming as Params,
  TextBlockParam,
  ToolResultBlockParam,
} from "@anthropic-ai/sdk/resources/messages";
import type { ContentPart } from "../../protocol/model-items.ts";
import { type FlatTools, flatToolsOf } from "../flat-tools.ts";
import { unseal } from "../history.ts";
import { legalName } from "../names.ts";
import { callsOf, conversationOf, type Round } from "../rounds.ts";
import type { ModelRequest } from "../types.ts";
import { byIdentity, type Wire } from "../wire.ts";
import { AnthropicDecoder, Signature } from "./decoder.ts";
import { outputSchemaOf, toolOf } from "./schemas.ts";

/** The API has no default of its own. */
const DEFAULT_MAX_TOKENS = 32_000;
const CACHED = { type: "ephemeral" } as const;
const INLINE_IMAGE = /^data:(image\/(?:jpeg|png|gif|webp));base64,/;

const offerOf = byIdentity(({ functions }: FlatTools) => {
  const tools = functions.map(toolOf);
  return { tools, digest: hash("sha256", JSON.stringify(tools)) };
});

function blockOf(part: ContentPart): TextBlockParam | ImageBlockParam {
  if (part.type !== "input_image") return { type: "text", text: part.text };
  const url = part.image_url;
  if (!url.startsWith("data:")) return { type: "image", source: { type: "url", url } };
  const inline = INLINE_IMAGE.exec(url);
  if (!inline) return { type: "text", text: "[An image in a format that this model cannot read.]" };
  const media_type = inline[1] as Base64ImageSource["media_type"];
  return { type: "image", source: { type: "base64", media_type, data: url.slice(inline[0].length) } };
}

function saidBlocks(entry: Round["said"][number], owner: string): ContentBlockParam[] {
  if (entry.type === "text") return [entry];
  if (entry.type === "call") return [{ type: "tool_use", id: entry.id, name: entry.name, input: entry.input }];
  const signed = unseal(owner, entry, Signature);
  if (!signed) return [];
  if ("data" in signed) return [{ type: "redacted_thinking", data: signed.data }];
  return [{ type: "thinking", thinking: entry.summary.map(({ text }) => text).join(""), signature: signed.signature }];
}

function messagesOf(round: Round, owner: string, cached: boolean): MessageParam[] {
  const results = callsOf(round).map(
    ({ id, output }): ToolResultBlockParam => ({
      type: "tool_result",
      tool_use_id: id,
      content: output.length > 0 ? output.map(blockOf) : undefined,
    }),
  );
  const content = [...results, ...round.told.map(blockOf)];
  const last = content.at(-1);
  if (cached && last) last.cache_control = CACHED;
  const user: MessageParam = { role: "user", content };
  if (round.said.length === 0) return [user];
  return [{ role: "assistant", content: round.said.flatMap((entry) => saidBlocks(entry, owner)) }, user];
}

function generationOf({ effort, summary, outputSchema }: ModelRequest): Pick<Params, "thinking" | "output_config"> {
  const format = outputSchema ? ({ type: "json_schema", schema: outputSchemaOf(outputSchema) } as const) : undefined;
  if (effort === null || effort === "none") {
    return { thinking: effort ? { type: "disabled" } : undefined, output_config: format && { format } };
  }
  return {
    thinking: { type: "adaptive", display: summary === "none" ? "omitted" : "summarized" },
    output_config: { effort: (effort === "minimal" ? "low" : effort) as OutputConfig["effort"], format },
  };
}

export const anthropic: Wire = {
  path: "/messages",
  headers: (key) => ({ "anthropic-version": "2023-06-01", ...(key && { "x-api-key": key }) }),
  prepare(request, sink) {
    const flatTools = flatToolsOf(request.tools);
    const { tools, digest } = offerOf(flatTools);
    const { system, rounds } = conversationOf(request, flatTools, legalName);
    // A signature is good only for the model, system prompt and tools that it was made under.
    const owner = `anthropic:${hash("sha256", `${request.model}\0${digest}\0${system}`).slice(0, 16)}`;
    const params: Params = {
      model: request.model,
      stream: true,
      max_tokens: request.maxOutputTokens ?? DEFAULT_MAX_TOKENS,
      system: system ? [{ type: "text", text: system, cache_control: CACHED }] : undefined,
      tools: tools.length > 0 ? tools : undefined,
      // The last mark writes the cache. The one before it reads the last request's, however many blocks came since.
      messages: rounds.flatMap((round, index) => messagesOf(round, owner, index >= rounds.length - 2)),
      ...generationOf(request),
    };
    return { body: [JSON.stringify(params)], decoder: new AnthropicDecoder(sink, flatTools, owner) };
  },
};
