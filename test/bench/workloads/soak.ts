// Fifteen minutes of starts, turns, commands, subagents and unloads. What the server holds should not grow.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { call, say, textsOf } from "../../../src/testing/index.ts";
import { descriptors, family, inParallel, median, memoryMb, prose } from "../meter.ts";
import type { Workload } from "../workload.ts";
import { FEW_DESCRIPTORS } from "./scale.ts";
import { running } from "./tools.ts";

const MINUTES = 15;
const LANES = 8;
const SAMPLES = 90;

const command = running("echo $((6 * 7))-done", "42-done");

export const soak: Workload = {
  config: { top: "thread_unload_delay_secs = 1" },
  async run({ open, script, scale }) {
    script((request, response) => {
      const asked = textsOf(request, "user").at(-1);
      if (asked === "Run.") return command(request, response);
      if (asked !== "Delegate." || request.input.some(({ name }) => name === "spawn_agent")) return [say(prose(512))];
      const spawns = ["a", "b"].map((task_name) => call("spawn_agent", { task_name, message: "Go." }, "agents"));
      return [...spawns, call("wait_agent", {}, "agents")];
    });
    const server = await open(FEW_DESCRIPTORS);
    const samples: Record<string, number>[] = [];
    let rounds = 0;

    async function round(serial: number) {
      const threadId = await server.start({ sandbox: "workspace-write" });
      await server.turn(threadId, prose(512));
      if (serial % 4 === 0) assert.equal(await server.turn(threadId, "Run."), "ran");
      const fork = (await server.call("thread/fork", { threadId, excludeTurns: true })).thread.id;
      await server.turn(fork, "Delegate.");
      await server.call("thread/unsubscribe", { threadId: fork });
      await server.call(serial % 16 === 1 ? "thread/archive" : "thread/unsubscribe", { threadId });
      await sleep(200);
    }

    await Promise.all([
      inParallel(LANES, LANES, async () => {
        while (samples.length < SAMPLES) await round(rounds++);
      }),
      inParallel(SAMPLES, 1, async () => {
        await sleep((MINUTES * scale * 60_000) / SAMPLES);
        const { pid } = server;
        samples.push({ "memory, MB": memoryMb(pid), descriptors: descriptors(pid), processes: family(pid).length });
      }),
    ]);
    const figures = { "threads made": rounds * 4 };
    for (const name of Object.keys(samples[0]!)) {
      for (const [index, third] of ["first", "second", "last"].entries()) {
        const part = samples.slice((index * SAMPLES) / 3, ((index + 1) * SAMPLES) / 3);
        figures[`${name}, ${third} third`] = median(part.map((sample) => sample[name]!));
      }
    }
    return figures;
  },
};
