// The model's view of a conversation. Every provider is translated to and from these Responses API items.
import * as z from "zod";

export type ContentPart =
  { type: "input_text" | "output_text"; text: string } | { type: "input_image"; image_url: string; detail?: string };

export interface MessageItem {
  type: "message";
  id?: string;
  role: "user" | "assistant" | "developer" | "system";
  content: ContentPart[];
  phase?: string;
}

export interface ReasoningItem {
  type: "reasoning";
  id?: string;
  summary: { type: "summary_text"; text: string }[];
  content?: { type: "reasoning_text"; text: string }[];
  encrypted_content?: string | null;
}

export type CallItem = {
  id?: string;
  call_id: string;
  name: string;
  namespace?: string;
  /** What the provider that made the call wants back with it, and no other may be sent. */
  sealed?: string;
} & ({ type: "function_call"; arguments: string } | { type: "custom_tool_call"; input: string });

export type ToolOutput = string | ContentPart[];

export interface OutputItem {
  type: "function_call_output" | "custom_tool_call_output";
  call_id: string;
  output: ToolOutput;
}

/** Changes the effort from here on, without changing the request's cached prefix. */
export interface EffortUpdate {
  type: "configuration_update";
  reasoning?: { effort?: string };
}

/** Items of other types (injected, imported, or from a hosted tool) are kept and replayed untouched. */
export type ModelItem = MessageItem | ReasoningItem | CallItem | OutputItem | EffortUpdate;

const Parts = z.array(z.looseObject({ type: z.string() }));
const Output = z.looseObject({ call_id: z.string(), output: z.union([z.string(), Parts]) });
const KNOWN_SHAPES = new Map<string, z.ZodType>([
  ["message", z.looseObject({ role: z.string(), content: Parts })],
  ["reasoning", z.looseObject({ summary: Parts })],
  ["function_call", z.looseObject({ call_id: z.string(), name: z.string(), arguments: z.string() })],
  ["custom_tool_call", z.looseObject({ call_id: z.string(), name: z.string(), input: z.string() })],
  ["function_call_output", Output],
  ["custom_tool_call_output", Output],
]);

export const ModelItem = z.looseObject({ type: z.string() }).superRefine((item, context) => {
  for (const issue of KNOWN_SHAPES.get(item.type)?.safeParse(item).error?.issues ?? []) context.addIssue({ ...issue });
}) as unknown as z.ZodType<ModelItem, ModelItem>;

export const isCall = (item: ModelItem): item is CallItem =>
  item.type === "function_call" || item.type === "custom_tool_call";

export const isOutput = (item: ModelItem): item is OutputItem =>
  item.type === "function_call_output" || item.type === "custom_tool_call_output";

export const textMessage = (role: "user" | "developer", text: string): MessageItem => ({
  type: "message",
  role,
  content: [{ type: "input_text", text }],
});

export const outputFor = (call: Pick<CallItem, "type" | "call_id">, output: ToolOutput): OutputItem => ({
  type: `${call.type}_output`,
  call_id: call.call_id,
  output,
});

export const textOf = (parts: readonly ContentPart[]): string =>
  parts.map((part) => ("text" in part ? part.text : "")).join("");

export type JsonSchema = Record<string, unknown>;

export interface FunctionSpec {
  type: "function";
  name: string;
  description: string;
  parameters: JsonSchema;
  strict: boolean;
}

/** What a custom tool's text must look like, for providers that can hold a model to it. */
export interface TextGrammar {
  type: "grammar";
  syntax: "lark";
  definition: string;
}

/** A tool as the model is offered it. A custom tool takes bare text instead of JSON arguments. */
export type ToolSpec =
  | FunctionSpec
  | { type: "custom"; name: string; description: string; format?: TextGrammar }
  | { type: "namespace"; name: string; description: string; tools: FunctionSpec[] };

export interface TokenCounts {
  totalTokens: number;
  /** Includes the cached tokens, read and written. */
  inputTokens: number;
  cachedInputTokens: number;
  cacheWriteInputTokens: number;
  /** Includes the reasoning tokens. */
  outputTokens: number;
  reasoningOutputTokens: number;
}

export interface TokenUsage {
  total: TokenCounts;
  last: TokenCounts;
  modelContextWindow: number | null;
}

/** The rate at which Heddle estimates tokens before a model has counted them. */
export const BYTES_PER_TOKEN = 4;
