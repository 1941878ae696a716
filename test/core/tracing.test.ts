import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { agentSite, collab, spawn } from "../support/agents.ts";
import { input } from "../support/client.ts";

const [TRACE, CALLER] = ["0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"];

async function startCollector() {
  const spans: any[] = [];
  const collector = createServer(async (request, response) => {
    const { resourceSpans }: any = await json(request);
    spans.push(...resourceSpans.flatMap(({ scopeSpans }) => scopeSpans.flatMap((scope) => scope.spans)));
    response.end("{}");
  });
  await once(collector.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void collector.close());
  return { spans, env: { OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${(collector.address() as any).port}` } };
}

test.each([
  ["parentbased_traceidratio", "0", false],
  ["traceidratio", "1", true],
  ["always_off", "", false],
])("OTEL_TRACES_SAMPLER=%s with the argument '%s' exports spans: %s", async (sampler, argument, exports) => {
  const { spans, env } = await startCollector();
  const site = await agentSite({});
  const client = await site.launch({
    env: { ...env, OTEL_TRACES_SAMPLER: sampler, OTEL_TRACES_SAMPLER_ARG: argument },
  });
  await client.turn(await client.start());
  await client.stop();
  expect(spans.length > 0).toBe(exports);
});

test("a request's trace goes on through the workers and into a subagent, and carries no text", async () => {
  const { spans, env } = await startCollector();
  const site = await agentSite({ "/root": [[spawn("a"), collab("wait_agent")]] });
  const client = await site.launch({ env });
  const threadId = await client.start();
  client.send({
    id: "traced",
    method: "turn/start",
    params: { threadId, input: input("PRIVATE_WORDS") },
    trace: { traceparent: `00-${TRACE}-${CALLER}-01` },
  });
  await client.waitFor("turn/completed", (done) => done.threadId === threadId);
  await client.stop();

  const lineOf = (id): string => {
    const span = spans.find(({ spanId }) => spanId === id);
    return span ? `${lineOf(span.parentSpanId)} > ${span.name}` : id;
  };
  const turn = `${CALLER} > turn/start > turn`;
  expect(spans.flatMap(({ traceId, spanId }) => (traceId === TRACE ? [lineOf(spanId)] : [])).sort()).toEqual([
    `${CALLER} > turn/start`,
    turn,
    `${turn} > model`,
    `${turn} > model`,
    `${turn} > tool`,
    `${turn} > tool`,
    `${turn} > tool > spawn.commit`,
    `${turn} > tool > spawn.create`,
    `${turn} > tool > spawn.publish`,
    `${turn} > tool > turn`,
    `${turn} > tool > turn > model`,
  ]);
  expect(JSON.stringify(spans)).not.toMatch(/PRIVATE_WORDS|task a/);
});
