// The OpenAI Responses API, whose items are also Heddle's own.
import type { ResponseCreateParamsStreaming } from "openai/resources/responses/responses";
import type { ReasoningEffort } from "openai/resources/shared";
import { type FunctionSpec, type ToolSpec, textMessage } from "../../protocol/model-items.ts";
import { type FlatTools, flatToolsOf } from "../flat-tools.ts";
import { requestJson } from "../json.ts";
import { isStrict } from "../schemas/strict.ts";
import { toolSchemaOf } from "../schemas/tool-schema.ts";
import type { ModelRequest } from "../types.ts";
import { type Body, bearer, byIdentity, tierOf, type Wire } from "../wire.ts";
import { ResponsesDecoder } from "./decoder.ts";
import { encodedInput } from "./encoded-input.ts";
import { flatInput, restoringCalls } from "./flat.ts";
import { replayed, withBreakpoint } from "./replay.ts";

type Params = ResponseCreateParamsStreaming;

const portable = (tool: FunctionSpec): FunctionSpec => ({ ...tool, parameters: toolSchemaOf(tool.parameters) });

function portableSpec(tool: ToolSpec): ToolSpec {
  if (tool.type === "namespace") return { ...tool, tools: tool.tools.map(portable) };
  return tool.type === "function" ? portable(tool) : tool;
}

const nativeToolsJson = byIdentity((tools: readonly ToolSpec[]) =>
  requestJson(tools.map(portableSpec) satisfies Params["tools"]),
);

const flatToolsJson = byIdentity(({ functions }: FlatTools) =>
  requestJson(functions.map((tool) => ({ type: "function", ...tool, strict: false })) satisfies Params["tools"]),
);

function settingsOf(request: ModelRequest): Params & { cache_control?: object } {
  // Efforts and tiers are the provider's to judge: new ones appear faster than its SDK.
  const effort = (request.effort ?? undefined) as ReasoningEffort | undefined;
  const summary = request.summary === "none" ? undefined : (request.summary ?? undefined);
  const schema = request.outputSchema;
  const format = schema
    ? ({ type: "json_schema", strict: isStrict(schema), name: "output", schema } as const)
    : undefined;
  const verbosity = (request.verbosity ?? undefined) as NonNullable<Params["text"]>["verbosity"];
  return {
    model: request.model,
    stream: true,
    store: false,
    tool_choice: "auto",
    parallel_tool_calls: true,
    include: ["reasoning.encrypted_content"],
    prompt_cache_key: request.caller.sessionId,
    reasoning: effort || summary ? { effort, summary } : undefined,
    service_tier: tierOf(request) as Params["service_tier"],
    max_output_tokens: request.maxOutputTokens ?? undefined,
    text: format || verbosity ? { format, verbosity } : undefined,
    // Through a router, Claude caches only when it is asked to.
    cache_control: request.profile.vendor === "anthropic" ? { type: "ephemeral" } : undefined,
  };
}

const openingOf = (request: ModelRequest, toolsJson: string): string =>
  `${requestJson(settingsOf(request)).slice(0, -1)},"tools":${toolsJson},"input":`;

function nativeBody(request: ModelRequest): Body {
  const plain = request.instructions && requestJson(textMessage("developer", request.instructions));
  const instructions = plain && request.profile.cacheBreakpoints ? withBreakpoint(plain) : plain;
  const input = encodedInput(request);
  const rest = instructions ? input : input.slice(",".length);
  return [`${openingOf(request, nativeToolsJson(request.tools))}[${instructions}`, rest, "]}"];
}

export const responses: Wire = {
  path: "/responses",
  headers: bearer,
  prepare(request, sink) {
    if (request.profile.toolStyle === "native")
      return { body: nativeBody(request), decoder: new ResponsesDecoder(sink) };
    const tools = flatToolsOf(request.tools);
    return {
      body: [`${openingOf(request, flatToolsJson(tools))}${requestJson(flatInput(request, tools))}}`],
      decoder: new ResponsesDecoder(restoringCalls(sink, tools)),
    };
  },
  refusedIndex({ input, instructions, profile }, reason) {
    const named = /\binput\[(\d+)\]/.exec(reason)?.[1];
    if (!named || profile.toolStyle !== "native") return undefined;
    const sent = input.flatMap((json, index) => (replayed(json, profile) === null ? [] : [index]));
    return sent[Number(named) - (instructions ? 1 : 0)];
  },
};
