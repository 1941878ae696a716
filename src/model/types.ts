// The interface that every wire format implements.

import type { ErrorInfo } from "../protocol/items.ts";
import type { JsonSchema, ModelItem, TokenCounts, ToolSpec } from "../protocol/model-items.ts";
import type { Provider } from "../protocol/runtime.ts";
import type { ReasoningSummary } from "../protocol/settings.ts";
import type { ModelProfile } from "./catalogue/catalogue.ts";

export interface ModelRequest {
  model: string;
  profile: ModelProfile;
  instructions: string;
  /** The history, each `ModelItem` already as JSON, so that a long one is not serialised again for every request. */
  input: readonly string[];
  /** The same array for as long as the tools are unchanged, so that its translation can be cached by identity. */
  tools: readonly ToolSpec[];
  /** For a model that takes effort updates, the effort before the first of them. */
  effort: string | null;
  verbosity: string | null;
  summary: ReasoningSummary | null;
  serviceTier: string | null;
  outputSchema: JsonSchema | null;
  maxOutputTokens: number | null;
  caller: { threadId: string; sessionId: string; parentThreadId: string | null; originator: string };
}

export type Delta =
  | { type: "text"; itemId: string; text: string }
  | { type: "summaryPart"; itemId: string; index: number }
  | { type: "summary" | "reasoning"; itemId: string; index: number; text: string };

/** Is told of a reply as it streams. Every item has an `id`, and nothing arrives after an abort. */
export interface ModelListener {
  /** Comes before the deltas of a message or reasoning item. */
  itemStarted(item: ModelItem & { id: string }): void;
  delta(delta: Delta): void;
  /** The whole item, fit to be sent back in a later request. */
  itemDone(item: ModelItem & { id: string }): void;
  /** Asked after each chunk. While the promise is pending the stream is not read, and cannot time out. */
  backpressure(): Promise<void> | undefined;
  /** Is told when the request waits its turn under a rate limit, and when it no longer does. */
  rateLimited?(waiting: boolean): void;
}

export interface ModelReply {
  responseId: string;
  usage: TokenCounts | null;
  /** The reply stopped at the limit on output tokens. */
  truncated: boolean;
  /** What stopped it was the end of the context window. */
  windowFull?: boolean;
}

export type StreamModel = (
  provider: Provider,
  request: ModelRequest,
  listener: ModelListener,
  signal: AbortSignal,
) => Promise<ModelReply>;

export interface ModelProfiles {
  /** Undefined if the provider has to be asked first. */
  known(provider: Provider, model: string): ModelProfile | undefined;
  /** Never rejects: a provider that does not answer leaves the catalogue's word. */
  learn(provider: Provider, model: string): Promise<ModelProfile>;
}

/** The provider will not take the request as it is. */
export interface Refusal {
  /** All that it said of the cause. */
  reason: string;
  /** The position in the request's `input` of the item that it named. */
  itemIndex?: number;
}

export interface ModelFailure {
  info: ErrorInfo;
  /** Whether the whole attempt is worth repeating, up to the provider's `streamMaxRetries`. */
  retryable: boolean;
  /** None of the reply had come, so the first `requestMaxRetries` repeats need not be announced. */
  silent?: boolean;
  /** A passing rate limit, as opposed to a spent quota. */
  rateLimited?: boolean;
  retryAfterMs?: number;
  refusal?: Refusal;
  /** The context window, if the error for an overflow gives it. */
  statedWindow?: number;
}

export class ModelError extends Error {
  override readonly name = "ModelError";
  readonly failure: ModelFailure;

  constructor(message: string, failure: ModelFailure, options?: ErrorOptions) {
    super(message, options);
    this.failure = failure;
  }
}
