// The OpenAI Responses API, whose items are also Heddle's own.
import type { ResponseCreateParamsStreaming } from "openai/resources/responses/responses";
import type { ReasoningEffort } from "openai/resources/shared";
import { type ToolSpec, textMessage } from "../../protocol/model-items.ts";
import type { ModelRequest } from "../types.ts";
import { type Body, bearer, byIdentity, tierOf, type Wire } from "../wire.ts";
import { ResponsesDecoder } from "./decoder.ts";
import { encodedInput } from "./encoded-input.ts";

type Params = ResponseCreateParamsStreaming;

const toolsJson = byIdentity((tools: readonly ToolSpec[]) => JSON.stringify(tools satisfies Readonly<Params["tools"]>));

function settingsOf(request: ModelRequest): Params {
  // Efforts and tiers are the provider's to judge: new ones appear faster than its SDK.
  const effort = (request.effort ?? undefined) as ReasoningEffort | undefined;
  const summary = request.summary === "none" ? undefined : (request.summary ?? undefined);
  const schema = request.outputSchema;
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
    text: schema ? { format: { type: "json_schema", strict: true, name: "output", schema } } : undefined,
  };
}

function bodyOf(request: ModelRequest): Body {
  const settings = JSON.stringify(settingsOf(request)).slice(0, -1);
  const instructions = request.instructions && JSON.stringify(textMessage("developer", request.instructions));
  const input = encodedInput(request.caller.threadId, request.input);
  const rest = instructions ? input : input.slice(",".length);
  return [`${settings},"tools":${toolsJson(request.tools)},"input":[${instructions}`, rest, "]}"];
}

export const responses: Wire = {
  path: "/responses",
  headers: bearer,
  prepare: (request, sink) => ({ body: bodyOf(request), decoder: new ResponsesDecoder(sink) }),
};
