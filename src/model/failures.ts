// Sorts what a provider can answer into the protocol's kinds of failure.
import type { IncomingHttpHeaders } from "node:http";
import * as z from "zod";
import { isObject, parseJson } from "./json.ts";
import { ModelError, type ModelFailure } from "./types.ts";

/** A provider that asks for a longer wait is tried again after this long. */
export const MAX_RETRY_AFTER_MS = 60_000;

const optionalText = z.string().catch("");
const Detail = z.object({
  message: optionalText,
  type: optionalText,
  code: z.union([z.string(), z.number()]).catch(""),
});
type Detail = z.output<typeof Detail>;

const SPENT_QUOTA = new Set(["usage_limit_reached", "usage_not_included", "insufficient_quota", "billing_error"]);
const OVERFLOW = new Set(["context_length_exceeded", "exceed_context_size_error"]);
// Anthropic, vLLM and OpenRouter give an overflow no code of its own.
const OVERFLOW_WORDS = /prompt is too long|maximum context length/i;
const RATE_LIMIT = new Set(["rate_limit_exceeded", "rate_limit_error", "429"]);
const OVERLOAD = new Set(["server_is_overloaded", "slow_down", "overloaded_error"]);
const REFUSED = new Set(["invalid_prompt", "invalid_request_error", "400"]);

const isOneOf = (kinds: Set<string>, { type, code }: Detail): boolean => kinds.has(type) || kinds.has(String(code));

/** Providers send `{error: {...}}`, `{error: "..."}` or the bare fields. */
function detailOf(body: unknown): Detail {
  const inner = isObject(body) && "error" in body ? body.error : body;
  return Detail.safeParse(inner).data ?? { message: typeof inner === "string" ? inner : "", type: "", code: "" };
}

/** The failures that no repetition cures, whatever their status. */
function lastingFailure(detail: Detail): ModelFailure | undefined {
  if (isOneOf(SPENT_QUOTA, detail)) return { info: "usageLimitExceeded", retryable: false };
  if (isOneOf(OVERFLOW, detail) || OVERFLOW_WORDS.test(detail.message)) {
    return { info: "contextWindowExceeded", retryable: false };
  }
  return undefined;
}

const bounded = (waitMs: number): number | undefined =>
  Number.isNaN(waitMs) ? undefined : Math.min(Math.max(Math.ceil(waitMs), 0), MAX_RETRY_AFTER_MS);

function retryAfterOf({ "retry-after-ms": ms, "retry-after": after }: IncomingHttpHeaders): number | undefined {
  if (ms && Number(ms) >= 0) return bounded(Number(ms));
  if (!after) return undefined;
  return bounded(Number.isNaN(Number(after)) ? Date.parse(after) - Date.now() : Number(after) * 1000);
}

function statusFailure(httpStatusCode: number, retryAfterMs: number | undefined): ModelFailure {
  if (httpStatusCode === 400) return { info: "other", retryable: false };
  if (httpStatusCode === 429) {
    const info = { responseTooManyFailedAttempts: { httpStatusCode } };
    return { info, retryable: retryAfterMs !== undefined, rateLimited: true, retryAfterMs };
  }
  const info = httpStatusCode === 500 ? "internalServerError" : { httpConnectionFailed: { httpStatusCode } };
  return { info, retryable: true, retryAfterMs };
}

/** A failure before any of the reply, which can therefore be repeated without telling anyone. */
export class RequestFailure extends ModelError {}

export function httpFailure(url: string, status: number, headers: IncomingHttpHeaders, body: string): ModelError {
  const detail = detailOf(parseJson(body) ?? body);
  const failure = lastingFailure(detail) ?? statusFailure(status, retryAfterOf(headers));
  const message = `${url} answered with status ${status}: ${detail.message || body.trim() || "no reason given"}`;
  const passing = failure.retryable && status >= 500;
  return passing ? new RequestFailure(message, failure) : new ModelError(message, failure);
}

export class ConnectionFailure extends RequestFailure {
  /** The system's error code, such as ECONNRESET. */
  readonly code: string | undefined;
  readonly reusedSocket: boolean;

  constructor(url: string, error: NodeJS.ErrnoException & { statusCode?: number }, reusedSocket: boolean) {
    // A proxy that refuses a tunnel gives a status.
    const { message, code, statusCode = null } = error;
    super(`Cannot reach ${url}: ${message || code}. Check the provider's base_url and the network.`, {
      info: { httpConnectionFailed: { httpStatusCode: statusCode } },
      retryable: true,
    });
    this.code = code;
    this.reusedSocket = reusedSocket;
  }
}

function hintedWaitMs(message: string): number | undefined {
  const hint = /try again in ([\d.]+) ?(ms|s)/i.exec(message);
  return hint ? bounded(Number(hint[1]) * (hint[2] === "ms" ? 1 : 1000)) : undefined;
}

/** An error that the provider reports inside a stream that began well. */
export function reportedFailure(body: unknown): ModelError {
  const detail = detailOf(body);
  const message = detail.message || `The model failed: ${detail.code || detail.type || "no reason given"}`;
  const lasting = lastingFailure(detail);
  if (lasting) return new ModelError(message, lasting);
  if (isOneOf(RATE_LIMIT, detail)) {
    const retryAfterMs = hintedWaitMs(message);
    return new ModelError(message, { info: "rateLimitExceeded", retryable: true, rateLimited: true, retryAfterMs });
  }
  const info = isOneOf(OVERLOAD, detail) ? "serverOverloaded" : "other";
  return new ModelError(message, { info, retryable: !isOneOf(REFUSED, detail) });
}

export const brokenStream = (reason: string): ModelError =>
  new ModelError(`stream disconnected before completion: ${reason}`, { info: "other", retryable: true });

export const finalFailure = (message: string): ModelError =>
  new ModelError(message, { info: "other", retryable: false });
