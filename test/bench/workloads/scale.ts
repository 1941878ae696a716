// Sizes that only Heddle is run at.
import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createHistogram } from "node:perf_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import { pause, say } from "../../../src/testing/index.ts";
import { cpuMs, elapsedMs, inParallel, medianMs, memoryMb, peakMb, prose } from "../meter.ts";
import type { Workload } from "../workload.ts";
import { fillThreads } from "./history.ts";
import { fanningOut } from "./tools.ts";

export const FEW_DESCRIPTORS = { ulimit: 1024 };
const STREAM_SECONDS = 20;
const { timeOrigin } = performance;
const nowMs = () => timeOrigin + performance.now();

export const scale: Record<string, Workload> = {
  threads: {
    async run({ open, scale }) {
      const [server, count] = [await open(FEW_DESCRIPTORS), 10_000 * scale];
      const ms = await elapsedMs(() => fillThreads(server, count));
      return {
        "start and turn of 10,000, ms each": ms / count,
        "memory, MB": memoryMb(server.pid),
        "peak memory, MB": peakMb(server.pid),
      };
    },
  },

  streams: {
    async run({ open, scale }) {
      const model = fork(join(import.meta.dirname, "../ticking-model.ts"));
      const [port] = await once(model, "message");
      const [count, delays, streaming] = [2000 * scale, createHistogram(), new Set()];
      // The client shares the two cores, so it reads no more of a delta than its time.
      function intercept(line: string) {
        const sentAtMs = streaming.size === count && /"delta":"([\d.]+)/.exec(line)?.[1];
        if (sentAtMs) delays.record(Math.max(1, Math.round((nowMs() - Number(sentAtMs)) * 1000)));
        return Boolean(sentAtMs);
      }
      const server = await open({ ulimit: 8192, intercept });
      const config = { "model_providers.scripted.base_url": `http://127.0.0.1:${port}/v1` };
      const ids = await inParallel(count, 32, () => server.start({ config }));
      server.rpc.listen(
        ({ method, params }) => method === "item/agentMessage/delta" && streaming.add(params?.threadId),
      );
      const turns = Promise.all(ids.map((id) => server.turn(id)));
      while (streaming.size < count) await Promise.race([turns, sleep(100)]);
      await sleep(5000);
      const before = cpuMs(server.pid);
      delays.reset();
      await sleep(STREAM_SECONDS * 1000);
      const figures = {
        "deltas a second to each of 2,000 threads": delays.count / STREAM_SECONDS / count,
        "median delay from model to client, ms": delays.percentile(50) / 1000,
        "99th percentile, ms": delays.percentile(99) / 1000,
        "server CPU, cores": (cpuMs(server.pid) - before) / STREAM_SECONDS / 1000,
      };
      model.send("end");
      await turns.finally(() => model.disconnect());
      return figures;
    },
  },

  starved: {
    async run({ open, script, scale }) {
      script(() => [pause(1000), say("ok")]);
      const server = await open(FEW_DESCRIPTORS);
      const ids = await inParallel(2000 * scale, 32, () => server.start());
      return {
        "2,000 one-second turns at once, ms": await elapsedMs(() => Promise.all(ids.map((id) => server.turn(id)))),
      };
    },
  },

  tree: {
    config: { tables: "[heddle.agents]\nmax_total = 100000" },
    async run({ open, script, scale }) {
      const [server, count] = [await open(FEW_DESCRIPTORS), 1000 * scale];
      script(fanningOut(count));
      const threadId = await server.start();
      const ms = await elapsedMs(() => server.fanOut(threadId, count));
      const memory = memoryMb(server.pid);
      const read = async () =>
        assert.equal((await server.call("heddle/tree/read", { threadId })).agents.length, count + 1);
      return {
        "1,000 subagents to their end, ms each": ms / count,
        "memory, MB": memory,
        "read, ms": await medianMs(5, read),
      };
    },
  },

  listing: {
    config: { top: "thread_unload_delay_secs = 0" },
    async run({ open, scale }) {
      const server = await open();
      await inParallel(500 * scale, 64, async () => {
        const threadId = await server.start();
        await server.turn(threadId, prose(512));
        await server.call("thread/unsubscribe", { threadId });
      });
      const list = (cursor?: string) => server.call("thread/list", { limit: 50, cursor });
      let last: string | undefined;
      for (let page = await list(); page.nextCursor; page = await list(last)) last = page.nextCursor;
      const [threadId, search] = [await server.start(), () => server.call("thread/search", { searchTerm: "zq" })];
      const figures = {
        "first page of 500 threads, ms": await medianMs(21, () => list()),
        "last page, ms": await medianMs(21, () => list(last)),
        "search too short for the index, ms": await medianMs(3, search),
        "turn, ms": await medianMs(51, () => server.turn(threadId)),
      };
      let searching = true;
      const searches = (async () => {
        while (searching) await search();
      })();
      const during = await medianMs(51, () => server.turn(threadId));
      searching = false;
      await searches;
      return { ...figures, "turn during such searches, ms": during };
    },
  },
};
