// The interface that every wire format implements.

import type { ErrorInfo } from "../protocol/items.ts";
import type { JsonSchema, ModelItem, TokenCounts, ToolSpec } from "../protocol/model-items.ts";
import type { Provider } from "../protocol/runtime.ts";
import type { ReasoningSummary } from "../protocol/settings.ts";

export interface ModelRequest {
  model: string;
  instructions: string;
  /** The history, each `ModelItem` already as JSON, so that a long one is not serialised again for every request. */
  input: readonly string[];
  /** The same array for as long as the tools are unchanged, so that its translation can be cached by identity. */
  tools: readonly ToolSpec[];
  effort: string | null;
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
}

export interface ModelReply {
  responseId: string;
  usage: TokenCounts | null;
  /** The reply stopped at the limit on output tokens. */
  truncated: boolean;
}

export type StreamModel = (
  provider: Provider,
  request: ModelRequest,
  listener: ModelListener,
  signal: AbortSignal,
) => Promise<ModelReply>;

export interface ModelFailure {
  info: ErrorInfo;
  /** Whether the whole attempt is worth repeating, up to the provider's `streamMaxRetries`. */
  retryable: boolean;
  /** A passing rate limit, as opposed to a spent quota. */
  rateLimited?: boolean;
  retryAfterMs?: number;
}

export class ModelError extends Error {
  override readonly name = "ModelError";
  readonly failure: ModelFailure;

  constructor(message: string, failure: ModelFailure, options?: ErrorOptions) {
    super(message, options);
    this.failure = failure;
  }
}
