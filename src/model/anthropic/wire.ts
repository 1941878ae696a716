// Anthropic's Messages API.
import { hash } from "node:crypto";
import type { AnthropicBeta } from "@anthropic-ai/sdk/resources/beta";
import type {
  BetaBase64ImageSource as Base64ImageSource,
  BetaContentBlockParam as ContentBlockParam,
  BetaImageBlockParam as ImageBlockParam,
  BetaOutputConfig as OutputConfig,
  MessageCreateParamsStreaming as Params,
  BetaTextBlockParam as TextBlockParam,
  BetaTool as Tool,
  BetaToolResultBlockParam as ToolResultBlockParam,
} from "@anthropic-ai/sdk/resources/beta/messages";
import type { ContentPart } from "../../protocol/model-items.ts";
import { effortFor } from "../catalogue/efforts.ts";
import { endsSharedContext } from "../conversation/context.ts";
import { type FlatTools, flatToolsOf } from "../flat-tools.ts";
import { requestJson } from "../json.ts";
import { legalName } from "../names.ts";
import { callsOf, conversationOf, type Round } from "../rounds.ts";
import { unseal } from "../stored-items.ts";
import type { ModelRequest } from "../types.ts";
import { byIdentity, type Wire } from "../wire.ts";
import { AnthropicDecoder, Signature } from "./decoder.ts";
import { outputSchemaOf } from "./schemas.ts";

/** For a model whose limit is not known. The API has no default of its own. */
const DEFAULT_MAX_TOKENS = 32_000;
/** For the models that take a budget in place of an effort. */
const THINKING_BUDGETS: Record<string, number> = { minimal: 1024, low: 4000, medium: 10_000, high: 24_000 };
const MIN_THINKING_BUDGET = 1024;
const BETAS: AnthropicBeta[] = ["thinking-binding-controls-2026-08-01", "mid-conversation-output-config-2026-07-01"];
const CACHED = { type: "ephemeral" } as const;
const INLINE_IMAGE = /^data:(image\/(?:jpeg|png|gif|webp));base64,/;

const offerOf = byIdentity(({ functions }: FlatTools) => {
  const tools = functions.map(
    ({ parameters, ...tool }): Tool => ({ ...tool, input_schema: { ...parameters, type: "object" } }),
  );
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
  const signed = unseal(owner, entry.encrypted_content, Signature);
  if (!signed) return [];
  if ("data" in signed) return [{ type: "redacted_thinking", data: signed.data }];
  return [{ type: "thinking", thinking: entry.summary.map(({ text }) => text).join(""), signature: signed.signature }];
}

function messagesOf(round: Round, owner: string, cached: boolean): Params["messages"] {
  const results = callsOf(round).map(
    ({ id, output }): ToolResultBlockParam => ({
      type: "tool_result",
      tool_use_id: id,
      content: output.length > 0 ? output.map(blockOf) : undefined,
    }),
  );
  const content = [...results, ...round.told.map(blockOf)];
  // A tree's agents all begin with the same context, so each reads it from the cache that the first one wrote.
  const shared =
    round.said.length === 0 && content.find((block) => block.type === "text" && endsSharedContext(block.text));
  if (shared) shared.cache_control = CACHED;
  const last = content.at(-1);
  if (cached && last) last.cache_control = CACHED;
  const user = { role: "user", content } as const;
  if (round.said.length === 0) return [user];
  return [{ role: "assistant", content: round.said.flatMap((entry) => saidBlocks(entry, owner)) }, user];
}

const levelOf = (effort: string): OutputConfig["effort"] =>
  (effort === "minimal" ? "low" : effort) as OutputConfig["effort"];

/** The models that take effort updates are those that bind a thinking block to all that came before it. */
const usesBetas = ({ profile, effort }: ModelRequest): boolean => profile.effortUpdates && effort !== "none";

function thinkingOf(request: ModelRequest, maxTokens: number): Params["thinking"] {
  const { effort, summary, profile } = request;
  if (effort === "none") return { type: "disabled" };
  if (effort === null) return undefined;
  if (!profile.adaptiveThinking) {
    const budget_tokens = Math.min(THINKING_BUDGETS[effort] ?? maxTokens, Math.floor(maxTokens * 0.75));
    return budget_tokens >= MIN_THINKING_BUDGET ? { type: "enabled", budget_tokens } : undefined;
  }
  return {
    type: "adaptive",
    display: summary === "none" ? "omitted" : "summarized",
    block_binding: usesBetas(request) ? { prefix_mismatch_behavior: "drop_block" } : undefined,
  };
}

function effortUpdate({ effort }: Round, request: ModelRequest): Params["messages"] {
  const level = effort && usesBetas(request) && effortFor(request.profile, effort);
  return level && level !== "none" ? [{ role: "system", content: [], output_config: { effort: levelOf(level) } }] : [];
}

export const anthropic: Wire = {
  path: "/messages",
  headers: (key, request) => ({
    "anthropic-version": "2023-06-01",
    ...(key && { "x-api-key": key }),
    ...(usesBetas(request) && { "anthropic-beta": BETAS.join() }),
  }),
  prepare(request, sink) {
    const { model, profile, outputSchema } = request;
    const flatTools = flatToolsOf(request.tools);
    const { tools, digest } = offerOf(flatTools);
    const { system, rounds } = conversationOf(request, flatTools, legalName);
    // A signature is good only for the model, system prompt and tools that it was made under.
    const owner = `anthropic:${hash("sha256", `${model}\0${digest}\0${system}`).slice(0, 16)}`;
    const max_tokens = request.maxOutputTokens ?? profile.maxOutputTokens ?? DEFAULT_MAX_TOKENS;
    const thinking = thinkingOf(request, max_tokens);
    const effort = thinking?.type === "adaptive" && request.effort ? levelOf(request.effort) : undefined;
    const format = outputSchema ? ({ type: "json_schema", schema: outputSchemaOf(outputSchema) } as const) : undefined;
    const params: Params = {
      model,
      stream: true,
      max_tokens,
      thinking,
      output_config: effort || format ? { effort, format } : undefined,
      system: system ? [{ type: "text", text: system, cache_control: CACHED }] : undefined,
      tools: tools.length > 0 ? tools : undefined,
      // The last mark writes the cache. The one before it reads the last request's, however many blocks came since.
      messages: rounds.flatMap((round, index) => [
        ...messagesOf(round, owner, index >= rounds.length - 2),
        ...effortUpdate(round, request),
      ]),
    };
    return { body: [requestJson(params)], decoder: new AnthropicDecoder(sink, flatTools, owner, format !== undefined) };
  },
};
