// What a script is given, and what it answers with.
import type { IncomingHttpHeaders, ServerResponse } from "node:http";
import type { ContentPart, JsonSchema, OutputItem, ToolSpec } from "../protocol/model-items.ts";

/** An item of the Responses API. The fields are those of all its types, so that a test can read any without narrowing. */
export interface ScriptItem {
  type?: string;
  id?: string;
  role?: string;
  content?: string | { type: string; text?: string; image_url?: string }[];
  call_id?: string;
  name?: string;
  namespace?: string;
  arguments?: string;
  input?: string;
  output?: string | ContentPart[];
  [field: string]: unknown;
}

/** The body of a request to the Responses API. */
export interface ScriptRequest {
  model: string;
  input: ScriptItem[];
  tools: ToolSpec[];
  prompt_cache_key?: string;
  reasoning?: { effort?: string; summary?: string };
  text?: { verbosity?: string; format?: { type: string; name: string; strict: boolean; schema: JsonSchema } };
  /** Not enumerable, so it stays out of comparisons and JSON. */
  headers: IncomingHttpHeaders;
  [field: string]: unknown;
}

export type Step = { pieces: string[] } | { item: ScriptItem } | { until: number | PromiseLike<unknown> };

/** Returns the steps of the reply, or nothing when it has answered through `res` itself. */
export type Script = (request: ScriptRequest, res: ServerResponse) => Step[] | undefined | Promise<Step[] | undefined>;

let serial = 0;
export const nextId = (prefix: string): string => `${prefix}_${++serial}`;

/** An assistant message, streamed as the given pieces. */
export const say = (...pieces: string[]): { pieces: string[] } => ({ pieces });

/** A call of a function tool. */
export const call = (name: string, args: unknown, namespace?: string): { item: ScriptItem & { call_id: string } } => ({
  item: { type: "function_call", call_id: nextId("call"), name, namespace, arguments: JSON.stringify(args) },
});

/** Any other output item, sent as it is. */
export const raw = <Item extends ScriptItem>(item: Item): { item: Item } => ({ item });

/** Holds the stream open for some milliseconds, or until a promise settles. */
export const pause = (until: number | PromiseLike<unknown>): Step => ({ until });

/** The text of every message of one role in a request, oldest first. */
export const textsOf = (request: Pick<ScriptRequest, "input">, role: string): string[] =>
  request.input
    .filter((item) => item.role === role)
    .map(({ content = "" }) => (typeof content === "string" ? content : content.map(({ text = "" }) => text).join("")));

/** The tool outputs that a request ends with, passing over notes and mail; empty when it ends with a message. */
export function trailingOutputs(request: Pick<ScriptRequest, "input">): OutputItem[] {
  const items = request.input.filter((item) => item.role !== "developer" && item.type !== "agent_message");
  return items.slice(items.findLastIndex((item) => !item.type?.endsWith("_output")) + 1) as OutputItem[];
}
