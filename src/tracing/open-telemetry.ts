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
import { HEDDLE_VERSION } from "../protocol/version.ts";
import { logError } from "../support/log.ts";
import type { Span, Tracing } from "./span.ts";

const MAX_STATUS_LENGTH = 500;
/** Room for a burst of thousands of turns. Past it, spans are dropped and no agent is slowed. */
const MAX_QUEUED_SPANS = 32_768;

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

/** Exports by OTLP over HTTP, as the standard OTEL_* variables say. */
export async function otlpTracing(): Promise<Tracing> {
  const { BasicTracerProvider, BatchSpanProcessor } = await import("@opentelemetry/sdk-trace-base");
  const { OTLPTraceExporter } = await import("@opentelemetry/exporter-trace-otlp-http");
  const { detectResources, envDetector, resourceFromAttributes } = await import("@opentelemetry/resources");
  const heddle = resourceFromAttributes({ "service.name": "heddle", "service.version": HEDDLE_VERSION });
  const provider = new BasicTracerProvider({
    resource: heddle.merge(detectResources({ detectors: [envDetector] })),
    spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter(), { maxQueueSize: MAX_QUEUED_SPANS })],
  });
  return {
    ...tracingWith(provider.getTracer("heddle", HEDDLE_VERSION)),
    close: () => provider.shutdown().catch((error: unknown) => logError("Exporting the last spans", error)),
  };
}
