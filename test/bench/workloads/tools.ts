// Turns that call tools and spawn subagents.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { call, type Script, say, textsOf, trailingOutputs } from "../../../src/testing/index.ts";
import { elapsedMs, inParallel, median, medianMs, prose } from "../meter.ts";
import type { Rig, Workload } from "../workload.ts";
import { fillThreads } from "./history.ts";

const WRITABLE = { sandbox: "workspace-write" };

/** Runs a command, and says whether its output held the text. */
export const running =
  (cmd: string, expected: string): Script =>
  (request) => {
    const [result] = trailingOutputs(request);
    if (!result) return [call("exec_command", { cmd, login: false })];
    return [say(JSON.stringify(result.output).includes(expected) ? "ran" : `did not run: ${result.output}`)];
  };

export const fanningOut =
  (count: number): Script =>
  (request) => {
    const hasSpawned = request.input.some(({ name }) => name === "spawn_agent");
    if (hasSpawned || !textsOf(request, "user").includes("Fan out.")) return [say("ok")];
    const task = (index: number) => ({ task_name: `part_${index}`, message: "Do your part.", fork_turns: "none" });
    return Array.from({ length: count }, (_, index) => call("spawn_agent", task(index), "agents"));
  };

async function commandTurnMs({ open, script }: Rig, command: Script, { count = 31, loaded = 0 } = {}) {
  const server = await open();
  await fillThreads(server, loaded);
  script(command);
  const id = await server.start(WRITABLE);
  return medianMs(count, async () => assert.equal(await server.turn(id), "ran"));
}

const ECHO = running("echo $((6 * 7))-done", "42-done");

export const tools: Record<string, Workload> = {
  sandbox: {
    goals: { "turn with a sandboxed command, ms": 5 },
    run: async (rig) => ({ "turn with a sandboxed command, ms": await commandTurnMs(rig, ECHO) }),
  },

  crowded: {
    goals: { "the same with 1,000 threads loaded, ms": 5 },
    run: async (rig) => ({
      "the same with 1,000 threads loaded, ms": await commandTurnMs(rig, ECHO, { loaded: 1000 }),
    }),
  },

  loop: {
    goals: { "50 calls of a client's tool, ms each": 5 },
    async run({ open, script, scale }) {
      const [server, count, text] = [await open(), 50 * scale, prose(512)];
      let answered = 0;
      server.rpc.onRequest = () => {
        answered++;
        return { success: true, contentItems: [{ type: "inputText", text }] };
      };
      script(() => [answered < count ? call("look_up", {}) : say("ok")]);
      const dynamicTools = [{ type: "function", name: "look_up", description: "", inputSchema: { type: "object" } }];
      const ms = await medianMs(3, async () => {
        answered = 0;
        await server.turn(await server.start({ dynamicTools }));
      });
      return { "50 calls of a client's tool, ms each": ms / count };
    },
  },

  patch: {
    goals: { "100 hunks in 5,000 lines, ms": 5 },
    async run({ open, script, site, scale }) {
      const lines = Array.from({ length: 5000 * scale }, (_, index) => `${index} ${prose(48)}`);
      const isChanged = (index: number) => index % 50 === 25;
      const hunks = lines.flatMap((line, at) => (isChanged(at) ? [`@@\n ${lines[at - 1]}\n-${line}\n+new ${at}`] : []));
      const patch = `*** Begin Patch\n*** Update File: long.txt\n${hunks.join("\n")}\n*** End Patch`;
      script(running(`apply_patch <<'EOF'\n${patch}\nEOF`, "M long.txt"));
      const [server, path] = [await open(), join(site.cwd, "long.txt")];
      const times = await inParallel(11, 1, async () => {
        writeFileSync(path, `${lines.join("\n")}\n`);
        const id = await server.start(WRITABLE);
        const ms = await elapsedMs(async () => assert.equal(await server.turn(id), "ran"));
        assert.equal(readFileSync(path, "utf8").match(/^new /gm)?.length, hunks.length);
        return ms;
      });
      return { "100 hunks in 5,000 lines, ms": median(times) };
    },
  },

  output: {
    goals: { "command that prints 2 MB, ms": 5 },
    async run(rig) {
      writeFileSync(join(rig.site.cwd, "log.txt"), `${prose(2e6 * rig.scale).replace(/(.{79})./g, "$1\n")}the end\n`);
      return {
        "command that prints 2 MB, ms": await commandTurnMs(rig, running("cat log.txt", "the end"), { count: 11 }),
      };
    },
  },

  fanout: {
    config: { features: "multi_agent_v2 = true", tables: "[agents]\nmax_threads = 200" },
    goals: { "100 subagents to their end, ms each": 10 },
    async run({ open, script }) {
      script(fanningOut(100));
      const server = await open();
      const ms = await medianMs(3, async () => server.fanOut(await server.start(), 100));
      return { "100 subagents to their end, ms each": ms / 100 };
    },
  },
};
