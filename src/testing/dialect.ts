// What the scripted model must know of a wire format.
import type { ScriptItem, ScriptRequest } from "./steps.ts";

/** Sends one server-sent event, named after its `type` if it has one. */
export type Send = (event: object | "[DONE]") => void;

export interface ReplyWriter {
  say(pieces: string[]): void;
  /** For the formats whose reasoning is not an item like any other. */
  think?(reasoning: ScriptItem): void;
  item(item: ScriptItem): void;
  end(): void;
}

export interface Dialect {
  /** The conversation in a request's body as Responses items, so that one script serves every format. */
  inputOf(body: unknown): ScriptItem[];
  /** Throws a `BrokenRule` for a request that the real API refuses. */
  check(request: ScriptRequest): void;
  begin(send: Send, request: ScriptRequest): ReplyWriter;
}

/** Every reply reports this usage. */
export const INPUT_TOKENS = 100;
export const OUTPUT_TOKENS = 20;

/** A scripted item as the formats without namespaces and custom tools carry it. They have no other items. */
export function flatCall({ type, call_id, name, namespace, arguments: json, input }: ScriptItem): {
  id?: string;
  name?: string;
  json?: string;
} {
  if (type !== "function_call" && type !== "custom_tool_call")
    throw new Error(`only Responses can carry a ${type} item`);
  return { id: call_id, name: namespace ? `${namespace}__${name}` : name, json: json ?? JSON.stringify({ input }) };
}

export const thoughtOf = ({ summary }: ScriptItem): string =>
  (summary as { text: string }[]).map(({ text }) => text).join("") || "…";
