import { AsyncLocalStorage } from "node:async_hooks";
import { type Context, context, ROOT_CONTEXT } from "@opentelemetry/api";
import { InMemorySpanExporter, SimpleSpanProcessor, TracerProvider } from "@opentelemetry/sdk-trace";
import { expect, test } from "vitest";
import * as z from "zod";
import { agent, openHeddle, tool } from "../../src/index.ts";
import { call, say } from "../../src/testing/index.ts";
import { makeSite } from "../support/site.ts";
import { instructionsOf, relay } from "./support.ts";

const storage = new AsyncLocalStorage<Context>();
context.setGlobalContextManager({
  active: () => storage.getStore() ?? ROOT_CONTEXT,
  with: (active, work, _, ...args) => storage.run(active, work, ...args),
} as any);

test("an embedder's active span gets a run and the children of its tools", async () => {
  const exporter = new InMemorySpanExporter();
  const provider = new TracerProvider({ spanProcessors: [new SimpleSpanProcessor({ exporter })] });
  const { home, cwd } = await makeSite({
    script: (request) => (instructionsOf(request) === "Help." ? [say("helped")] : relay(request, call("ask", {}))),
  });
  const helper = agent({ instructions: "Help." });
  const ask = tool({ description: "", input: z.object({}), run: (_, { spawn }) => spawn(helper, "go").result() });
  {
    const tracer = provider.getTracer("test");
    await using heddle = await openHeddle({ home, cwd, tracer });
    await tracer.startActiveSpan("mine", async (span) => {
      expect(await heddle.start(agent({ instructions: "Lead.", tools: { ask } }), "go").result()).toBe("helped");
      span.end();
    });
  }
  await provider.forceFlush();

  const spans = exporter.getFinishedSpans();
  const lineOf = ({ name, parentSpanContext }): string => {
    const parent = spans.find((span) => span.spanContext().spanId === parentSpanContext?.spanId);
    return parent ? `${lineOf(parent)} > ${name}` : name;
  };
  expect(spans.map(lineOf)).toEqual(
    expect.arrayContaining([
      "mine > thread/start > spawn.commit",
      "mine > turn/start > turn > model",
      "mine > turn/start > turn > tool > spawn.create",
      "mine > turn/start > turn > tool > turn > model",
    ]),
  );
});
