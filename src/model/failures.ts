// Sorts what a provider can answer into the protocol's kinds of failure.
import type { IncomingHttpHeaders } from "node:http";
import * as z from "zod";
import { isObject, parseJson } from "./json.ts";
import { ModelError, type ModelFailure } from "./types.ts";

/** A provider that asks for a longer wait is tried again after this long. */
export const MAX_RETRY_AFTER_MS = 60_000;
const MAX_REASON_CHARS = 2000;

const optionalText = z.string().catch("");
const Detail = z.object({
  message: optionalText,
  type: optionalText,
  param: optionalText,
  code: z.union([z.string(), z.number()]).catch(""),
  /** OpenRouter passes on here what the provider behind it said. */
  metadata: z.object({ raw: z.string() }).optional().catch(undefined),
});
type Detail = z.output<typeof Detail>;

const SPENT_QUOTA = new Set(["usage_limit_reached", "usage_not_included", "insufficient_quota", "billing_error"]);
const OVERFLOW = new Set(["context_length_exceeded", "exceed_context_size_error"]);
const RATE_LIMIT = new Set(["rate_limit_exceeded", "rate_limit_error", "429"]);
const OVERLOAD = new Set(["server_is_overloaded", "slow_down", "overloaded_error"]);
const REFUSED = /^(invalid_|image_|400$)/;

/** Most servers give an overflow no code of its own. */
const OVERFLOW_WORDS = [
  /(prompt|input) (is )?too long/i, // Anthropic, Bedrock
  /maximum (context|prompt|model) length/i, // vLLM, OpenRouter, DeepSeek, Mistral, xAI
  /input token count.{0,40}exceeds/i, // Gemini
  /trying to keep the first/i, // LM Studio
  /(longer|greater) than the (model's )?context length/i, // Ollama, Together
  /exceeds? (the )?(available |model's )?(context (window|size|length|limit)|token limit)/i, // OpenAI, llama.cpp
  /context (window |size |length )(has been )?exceeded|exceeded model token limit/i, // LiteLLM, llama.cpp, Moonshot
  /reduce the length of the messages/i, // Groq
];
/** The window as those messages state it. */
const STATED_WINDOW =
  /(?:tokens > |context size \(|(?:context|prompt|model) length (?:is|of)(?: only)? |tokens allowed \(?)(\d{4,})/;
/** llama.cpp and OpenRouter refuse these with a 500 or a 404, though asking again cannot help. */
const REFUSAL_WORDS = /(support|load|decode|process).{0,20}image|image.{0,30}support|parse tool call arguments/i;

const isOneOf = (kinds: Set<string>, { type, code }: Detail): boolean => kinds.has(type) || kinds.has(String(code));

/** Providers send `{error: {...}}`, `{error: "..."}` or the bare fields, and Gemini puts that in an array. */
function detailOf(body: unknown): Detail {
  const outer: unknown = Array.isArray(body) ? body[0] : body;
  const inner = isObject(outer) && "error" in outer ? outer.error : outer;
  const detail = Detail.parse(isObject(inner) ? inner : { message: inner });
  const message = [detail.message, detail.metadata?.raw].filter(Boolean).join(": ");
  return { ...detail, message };
}

export const overflow = (statedWindow?: number): ModelFailure => ({
  info: "contextWindowExceeded",
  retryable: false,
  statedWindow,
});

/** The failures that no repetition cures, whatever their status. */
function lastingFailure(detail: Detail, isRefusal: boolean): ModelFailure | undefined {
  const { param, code, type } = detail;
  const message = detail.message.slice(0, MAX_REASON_CHARS);
  if (isOneOf(SPENT_QUOTA, detail)) return { info: "usageLimitExceeded", retryable: false };
  if (isOneOf(OVERFLOW, detail) || OVERFLOW_WORDS.some((words) => words.test(message)))
    return overflow(Number(STATED_WINDOW.exec(message)?.[1]) || undefined);
  if (!isRefusal && !REFUSAL_WORDS.test(message)) return undefined;
  return { info: "other", retryable: false, refusal: { reason: `${param} ${code} ${type} ${message}` } };
}

const bounded = (waitMs: number): number | undefined =>
  Number.isNaN(waitMs) ? undefined : Math.min(Math.max(Math.ceil(waitMs), 0), MAX_RETRY_AFTER_MS);

export function retryAfterOf({ "retry-after-ms": ms, "retry-after": after }: IncomingHttpHeaders): number | undefined {
  if (ms && Number(ms) >= 0) return bounded(Number(ms));
  if (!after) return undefined;
  return bounded(Number.isNaN(Number(after)) ? Date.parse(after) - Date.now() : Number(after) * 1000);
}

function hintedWaitMs(message: string): number | undefined {
  const hint = /(?:try again|retry) in ([\d.]+) ?(ms|s)/i.exec(message);
  return hint ? bounded(Number(hint[1]) * (hint[2] === "ms" ? 1 : 1000)) : undefined;
}

function statusFailure(httpStatusCode: number, detail: Detail, retryAfterMs: number | undefined): ModelFailure {
  const refused = { httpStatusCode };
  if (httpStatusCode === 429 && !isOneOf(SPENT_QUOTA, detail))
    return { info: { responseTooManyFailedAttempts: refused }, retryable: true, rateLimited: true, retryAfterMs };
  const lasting = lastingFailure(detail, httpStatusCode === 400 || httpStatusCode === 422);
  if (lasting) return lasting;
  // Too many bytes are cured as too many tokens are.
  if (httpStatusCode === 413) return overflow();
  const info = httpStatusCode === 500 ? "internalServerError" : { httpConnectionFailed: refused };
  return { info, retryable: true, silent: httpStatusCode >= 500, retryAfterMs };
}

export class HttpFailure extends ModelError {
  readonly status: number;

  constructor(url: string, status: number, headers: IncomingHttpHeaders, body: string) {
    const detail = detailOf(parseJson(body) ?? body);
    const message = detail.message || body.trim();
    super(
      `${url} answered with status ${status}: ${message || "no reason given"}`,
      statusFailure(status, { ...detail, message }, retryAfterOf(headers) ?? hintedWaitMs(message)),
    );
    this.status = status;
  }
}

export class ConnectionFailure extends ModelError {
  /** The system's error code, such as ECONNRESET. */
  readonly code: string | undefined;
  readonly reusedSocket: boolean;

  constructor(url: string, error: NodeJS.ErrnoException & { statusCode?: number }, reusedSocket: boolean) {
    // A proxy that refuses a tunnel gives a status.
    const { message, code, statusCode = null } = error;
    super(`Cannot reach ${url}: ${message || code}. Check the provider's base_url and the network.`, {
      info: { httpConnectionFailed: { httpStatusCode: statusCode } },
      retryable: true,
      silent: true,
    });
    this.code = code;
    this.reusedSocket = reusedSocket;
  }
}

/** An error that the provider reports inside a stream that began well. */
export function reportedFailure(body: unknown): ModelError {
  const detail = detailOf(body);
  const message = detail.message || `The model failed: ${detail.code || detail.type || "no reason given"}`;
  if (isOneOf(RATE_LIMIT, detail) && !isOneOf(SPENT_QUOTA, detail)) {
    const retryAfterMs = hintedWaitMs(message);
    return new ModelError(message, { info: "rateLimitExceeded", retryable: true, rateLimited: true, retryAfterMs });
  }
  const lasting = lastingFailure(detail, REFUSED.test(detail.type) || REFUSED.test(String(detail.code)));
  const info = isOneOf(OVERLOAD, detail) ? "serverOverloaded" : "other";
  return new ModelError(message, lasting ?? { info, retryable: true });
}

export const brokenStream = (reason: string): ModelError =>
  new ModelError(`stream disconnected before completion: ${reason}`, { info: "other", retryable: true });

export const finalFailure = (message: string): ModelError =>
  new ModelError(message, { info: "other", retryable: false });
