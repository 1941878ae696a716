// What a wire format adds to the one HTTP and SSE client that all of them share.
import type * as z from "zod";
import { describeIssues } from "../protocol/errors.ts";
import type { UNCOMPILED } from "../protocol/parsing.ts";
import { brokenStream } from "./failures.ts";
import { isObject, parseJson } from "./json.ts";
import type { ModelListener, ModelReply, ModelRequest } from "./types.ts";

export type ReplySink = Omit<ModelListener, "backpressure" | "rateLimited">;

/** Turns the events of one reply into items and deltas. */
export interface Decoder {
  /** Takes the data of one event, and returns the reply after the last. */
  read(data: string): ModelReply | undefined;
  /** Returns the reply if a stream that ends here is whole. */
  end?(): ModelReply | undefined;
}

/** A request's JSON, in pieces. */
export type Body = (string | Buffer)[];

export interface Wire {
  /** Follows the provider's base URL. */
  path: string;
  headers(key: string | null, request: ModelRequest): Record<string, string>;
  /** The decoder lives as long as the stream, so it must not keep the body or a parsed history. */
  prepare(request: ModelRequest, sink: ReplySink): { body: Body; decoder: Decoder };
  /** The position in `request.input` of the item that a refusal names. */
  refusedIndex?(request: ModelRequest, reason: string): number | undefined;
}

export const bearer = (key: string | null): Record<string, string> => (key ? { authorization: `Bearer ${key}` } : {});

/** "default" means that the client cleared the tier. */
export const tierOf = ({ serviceTier }: ModelRequest): string | undefined =>
  serviceTier === null || serviceTier === "default" ? undefined : serviceTier;

export function parseEvent(data: string): Record<string, unknown> {
  const event = parseJson(data);
  if (isObject(event)) return event;
  throw brokenStream("the model sent an event that is not a JSON object");
}

export function checked<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  how?: typeof UNCOMPILED,
): z.output<Schema> {
  const { data, error } = schema.safeParse(value, how);
  if (error) throw brokenStream(`the model sent a malformed event (${describeIssues(error)})`);
  return data;
}

/** Remembers a translation for as long as its source lives. */
export function byIdentity<Source extends object, Result>(
  translate: (source: Source) => Result,
): (source: Source) => Result {
  const results = new WeakMap<Source, Result>();
  return (source) => {
    if (!results.has(source)) results.set(source, translate(source));
    return results.get(source) as Result;
  };
}

export const NO_IMAGES = "[An image was left out, because this model reads only text.]";

/** An id for an item or call that its provider gave none. */
export const newId = (prefix: string): string => `${prefix}_${crypto.randomUUID().replaceAll("-", "")}`;
