// Starting threads and taking turns, through each way in.
import assert from "node:assert/strict";
import { builtFile } from "../../../src/support/built-file.ts";
import { say } from "../../../src/testing/index.ts";
import { cpuMs, elapsedMs, inParallel, median, medianMs, msEach } from "../meter.ts";
import { INSTRUCTIONS, type Server } from "../server.ts";
import type { Workload } from "../workload.ts";

const WORDS = Array.from({ length: 2000 }, (_, index) => `w${index} `);

/** Times turns on 64 threads. Each function takes one more turn of its thread. */
async function timeTurns(threads: (() => Promise<unknown>)[], rounds: number, pid?: number) {
  const alone = await medianMs(threads.length, (index) => threads[index]!());
  const [count, before] = [rounds * threads.length, pid && cpuMs(pid)];
  const wall = await elapsedMs(() => Promise.all(threads.map((turn) => inParallel(rounds, 1, turn))));
  return {
    "one at a time, ms": alone,
    "64 at a time, ms each": wall / count,
    ...(pid && { "server CPU, ms each": (cpuMs(pid) - before!) / count }),
  };
}

const threadsOf = async (server: Server) =>
  (await inParallel(64, 8, () => server.start())).map((id) => () => server.turn(id));

export const conversation: Record<string, Workload> = {
  cold: {
    goals: { "launch to first reply, ms": 1 },
    async run({ open }) {
      const times = await inParallel(6, 1, async () => {
        let server!: Server;
        const ms = await elapsedMs(async () => {
          server = await open();
          await server.turn(await server.start());
        });
        await server.close();
        return ms;
      });
      return { "launch to first reply, ms": median(times.slice(1)) };
    },
  },

  start: {
    goals: { "one at a time, ms": 5, "64 at a time, ms each": 10 },
    async run({ open, scale }) {
      const server = await open();
      return {
        "one at a time, ms": await medianMs(200, () => server.start()),
        "64 at a time, ms each": await msEach(500 * scale, 64, () => server.start()),
      };
    },
  },

  turn: {
    goals: { "one at a time, ms": 10, "64 at a time, ms each": 20, "server CPU, ms each": 20 },
    async run({ open, scale }) {
      const server = await open();
      return timeTurns(await threadsOf(server), 6 * scale, server.pid);
    },
  },

  stream: {
    goals: { "server CPU per 1,000 deltas, ms": 10 },
    async run({ open, script, scale }) {
      script(() => [say(...WORDS)]);
      const server = await open();
      const ids = await inParallel(32, 8, () => server.start());
      await server.turn(ids[0]!);
      const before = cpuMs(server.pid);
      const texts = (await Promise.all(ids.map((id) => inParallel(2 * scale, 1, () => server.turn(id))))).flat();
      const spent = cpuMs(server.pid) - before;
      for (const text of texts) assert.equal(text, WORDS.join(""));
      return { "server CPU per 1,000 deltas, ms": spent / ((texts.length * WORDS.length) / 1000) };
    },
  },

  websocket: {
    goals: { "one at a time, ms": 5, "64 at a time, ms each": 5 },
    run: async ({ open, scale }) => timeTurns(await threadsOf(await open({ webSocket: true })), 6 * scale),
  },

  // Codex's own library starts a process for each turn, so it is given its quickest way instead: stdio.
  library: {
    goals: { "one at a time, ms": 5, "64 at a time, ms each": 5 },
    async run({ open, target, site, scale }) {
      if (target === "codex") return timeTurns(await threadsOf(await open()), 6 * scale);
      const { agent, openHeddle } = await import(builtFile("index.js"));
      await using heddle = await openHeddle({ home: site.home, cwd: site.cwd });
      const threads = await inParallel(64, 8, async () => {
        const run = heddle.start(agent({ instructions: INSTRUCTIONS }), "Go on.");
        await run.result();
        return async () => assert.equal(await run.followUp("Go on.").result(), "ok");
      });
      return await timeTurns(threads, 6 * scale);
    },
  },
};
