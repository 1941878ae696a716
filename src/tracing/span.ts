// The part of tracing that the rest of Heddle sees. With tracing off there are no spans, and nothing is loaded.
import { messageOf } from "../protocol/errors.ts";

export type Attributes = Record<string, string | number | undefined>;

export interface Span {
  child(name: string, attributes?: Attributes, atMs?: number): Span;
  /** `failure` is null for a success. */
  end(failure: string | null, attributes?: Attributes, atMs?: number): void;
}

/** A W3C trace context, as a request carries it. */
export interface TraceCarrier {
  traceparent?: string | null;
  tracestate?: string | null;
}

export interface Tracing {
  /** The parent of a request's span: the caller's trace if it sent one, or else a new one for each child. */
  continuing(carrier?: TraceCarrier | null): Span;
  close(): Promise<void>;
}

export function traced<Result>(
  parent: Span | undefined,
  name: string,
  attributes: Attributes,
  work: (span: Span | undefined) => Promise<Result>,
): Promise<Result> {
  const span = parent?.child(name, attributes);
  const result = work(span);
  if (span)
    result.then(
      () => span.end(null),
      (error: unknown) => span.end(messageOf(error)),
    );
  return result;
}
