// Runs 1,000 agents at once against a provider that allows 50 requests a second, and prints how much of that they got.
// Usage: node scripts/measure-rate-limit.mjs [WORKERS], after a build.
import { once } from "node:events";
import { mkdtempDisposable } from "node:fs/promises";
import { createServer, request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isMainThread, parentPort, Worker } from "node:worker_threads";
import { agent, openHeddle } from "heddle";
import { startModel } from "heddle/testing";

const AGENTS = 1000;
const PER_SECOND = 50;

/** A token bucket in front of the scripted model. It has its own thread, so that the server's work does not delay it. */
async function serveProvider() {
  const model = await startModel(undefined, { record: false });
  let [tokens, filledAtMs, refused] = [PER_SECOND, performance.now(), 0];
  const acceptedAtMs = [];
  const limiter = createServer((incoming, response) => {
    const nowMs = performance.now();
    tokens = Math.min(PER_SECOND, tokens + ((nowMs - filledAtMs) * PER_SECOND) / 1000);
    filledAtMs = nowMs;
    if (tokens < 1) {
      refused++;
      incoming.resume();
      return void response.writeHead(429).end(JSON.stringify({ error: { message: "Rate limit reached" } }));
    }
    tokens--;
    acceptedAtMs.push(nowMs);
    const { method, headers, url } = incoming;
    const relay = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    incoming.pipe(request(new URL(url, model.url), { method, headers }, relay));
  });
  await once(limiter.listen(0, "127.0.0.1"), "listening");
  const { config } = model;
  config.model_providers.scripted.base_url = `http://127.0.0.1:${limiter.address().port}${new URL(model.url).pathname}`;
  parentPort.on("message", () => parentPort.postMessage({ acceptedAtMs, refused })).postMessage(config);
}

async function measure(workers) {
  await using provider = new Worker(import.meta.filename);
  const [config] = await once(provider, "message");
  await using home = await mkdtempDisposable(join(tmpdir(), "heddle-"));
  await using heddle = await openHeddle({
    home: home.path,
    config: { ...config, heddle: { workers, max_workers: workers } },
  });
  const answerer = agent({ instructions: "Answer." });
  const runs = Array.from({ length: AGENTS }, (_, index) => heddle.start(answerer, `Task ${index}`).result());
  const finished = (await Promise.allSettled(runs)).filter(({ status }) => status === "fulfilled").length;

  provider.postMessage("report");
  const [{ acceptedAtMs, refused }] = await once(provider, "message");
  // The bucket's first burst is free, so it does not count towards the rate.
  const perSecond = ((acceptedAtMs.length - PER_SECOND) * 1000) / (acceptedAtMs.at(-1) - acceptedAtMs[0]);
  const refusedShare = refused / (refused + acceptedAtMs.length);
  console.log(
    `${finished} of ${AGENTS} finished on ${workers} workers, at ${perSecond.toFixed(1)} requests a second; ` +
      `${(100 * refusedShare).toFixed(1)}% were refused.`,
  );
}

await (isMainThread ? measure(Number(process.argv[2] ?? 1)) : serveProvider());
