// Heddle's spans as OpenTelemetry's. All are made on the main thread, so an embedder's own tracer gets the workers' too.
import {
  context as ambient,
  type Context,
  defaultTextMapGetter,
  SpanStatusCode,
  type Tracer,
  trace,
} from "@opentelemetry/api";
import { W3CTraceContextPropagator } from "@opentelemetry/core";
import type { Span, Tracing } from "./span.ts";

const MAX_STATUS_LENGTH = 500;

function spanIn(tracer: Tracer, context: Context): Span {
  return {
    child: (name, attributes, startTime) =>
      spanIn(tracer, trace.setSpan(context, tracer.startSpan(name, { attributes, startTime }, context))),
    end(failure, attributes = {}, atMs) {
      const span = trace.getSpan(context)?.setAttributes(attributes);
      if (failure !== null)
        span?.setStatus({ code: SpanStatusCode.ERROR, message: failure.slice(0, MAX_STATUS_LENGTH) });
      span?.end(atMs);
    },
  };
}

export function tracingWith(tracer: Tracer): Tracing {
  const propagator = new W3CTraceContextPropagator();
  return {
    // The library's requests are served in their caller's own context, so its active span is the default parent.
    continuing: (carrier) => spanIn(tracer, propagator.extract(ambient.active(), carrier, defaultTextMapGetter)),
    close: async () => {},
  };
}
