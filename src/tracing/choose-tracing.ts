import type { Tracer } from "@opentelemetry/api";
import type { Tracing } from "./span.ts";

/** Tracing is on when an embedder gives a tracer, or the environment names an OTLP endpoint. */
export function chooseTracing(tracer: Tracer | undefined): Promise<Tracing> | undefined {
  const { OTEL_EXPORTER_OTLP_ENDPOINT, OTEL_EXPORTER_OTLP_TRACES_ENDPOINT, OTEL_SDK_DISABLED } = process.env;
  const exports =
    (OTEL_EXPORTER_OTLP_TRACES_ENDPOINT || OTEL_EXPORTER_OTLP_ENDPOINT) && OTEL_SDK_DISABLED?.toLowerCase() !== "true";
  if (tracer) return import("./open-telemetry.ts").then(({ tracingWith }) => tracingWith(tracer));
  return exports ? import("./otlp.ts").then(({ otlpTracing }) => otlpTracing()) : undefined;
}
