// Exports spans by OTLP over HTTP, as the standard OTEL_* variables say.
import { getNumberFromEnv, getStringFromEnv } from "@opentelemetry/core";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import {
  AlwaysOffSampler,
  AlwaysOnSampler,
  BatchSpanProcessor,
  ParentBasedSampler,
  type Sampler,
  TraceIdRatioBasedSampler,
  TracerProvider,
} from "@opentelemetry/sdk-trace";
import { HEDDLE_VERSION } from "../protocol/version.ts";
import { logError } from "../support/log.ts";
import { tracingWith } from "./open-telemetry.ts";
import type { Tracing } from "./span.ts";

/** Room for a burst of thousands of turns. Past it, spans are dropped and no agent is slowed. */
const MAX_QUEUED_SPANS = 32_768;

const SAMPLERS = new Map<string, () => Sampler>([
  ["always_on", () => new AlwaysOnSampler()],
  ["always_off", () => new AlwaysOffSampler()],
  ["traceidratio", () => new TraceIdRatioBasedSampler(getNumberFromEnv("OTEL_TRACES_SAMPLER_ARG") ?? 1)],
]);

/** The trace SDK reads no variables itself. Its default is `parentbased_always_on`. */
function samplerFromEnv(): Sampler | undefined {
  const name = getStringFromEnv("OTEL_TRACES_SAMPLER")?.toLowerCase();
  if (name === undefined) return undefined;
  const root = SAMPLERS.get(name.replace(/^parentbased_/, ""))?.();
  if (!root) return void logError("Ignoring OTEL_TRACES_SAMPLER", `there is no sampler named ${name}`);
  return name.startsWith("parentbased_") ? new ParentBasedSampler({ root }) : root;
}

export function otlpTracing(): Tracing {
  const heddle = resourceFromAttributes({ "service.name": "heddle", "service.version": HEDDLE_VERSION });
  const batches = new BatchSpanProcessor({
    exporter: new OTLPTraceExporter(),
    maxQueueSize: getNumberFromEnv("OTEL_BSP_MAX_QUEUE_SIZE") ?? MAX_QUEUED_SPANS,
    maxExportBatchSize: getNumberFromEnv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE"),
    scheduledDelayMillis: getNumberFromEnv("OTEL_BSP_SCHEDULE_DELAY"),
    exportTimeoutMillis: getNumberFromEnv("OTEL_BSP_EXPORT_TIMEOUT"),
  });
  const provider = new TracerProvider({
    resource: heddle.merge(detectResources({ detectors: [envDetector] })),
    sampler: samplerFromEnv(),
    spanProcessors: [batches],
  });
  return {
    ...tracingWith(provider.getTracer("heddle", HEDDLE_VERSION)),
    close: () => provider.shutdown().catch((error: unknown) => logError("Exporting the last spans", error)),
  };
}
