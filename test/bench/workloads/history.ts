// Many threads and long ones: holding, finding, paging and reloading them.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { say } from "../../../src/testing/index.ts";
import { diskKb, elapsedMs, inParallel, median, medianMs, memoryMb, msEach, prose } from "../meter.ts";
import { programOf, type Server } from "../server.ts";
import type { Rig, Workload } from "../workload.ts";

export const fillThreads = (server: Server, count: number, textOf = (_: number) => prose(512)) =>
  inParallel(count, 32, async (index) => {
    const id = await server.start();
    await server.turn(id, textOf(index));
    return id;
  });

async function longThread(server: Server, { script, scale }: Rig) {
  script(() => [say(prose(2048))]);
  const threadId = await server.start();
  await inParallel(150 * scale, 1, () => server.turn(threadId, prose(512)));
  return threadId;
}

/** A new server that has had its first turn, so that its launch is not counted again. */
async function warmed({ open }: Rig) {
  const server = await open();
  await server.turn(await server.start());
  return server;
}

/** Another home with rollout files in it, so that both servers read the very same format and content. */
async function rollouts(rig: Rig, fill: (server: Server) => Promise<unknown>) {
  const site = rig.newSite();
  const writer = await rig.open({}, "heddle", site);
  await fill(writer).finally(writer.close);
  const printed = execFileSync(programOf("heddle"), ["export"], { env: site.env, encoding: "utf8", maxBuffer: 1e8 });
  return { home: site.home, paths: printed.trim().split("\n") };
}

export const history: Record<string, Workload> = {
  density: {
    goals: { "memory at 1,000 used threads, MB": 5, "list a page of 50, ms": 20, "disk per thread, KB": 10 },
    async run({ open, site, scale }) {
      const server = await open();
      const { length } = await fillThreads(server, 1000 * scale);
      const memory = memoryMb(server.pid);
      const list = await medianMs(21, async () =>
        assert.equal((await server.call("thread/list", { limit: 50 })).data.length, 50),
      );
      await server.close();
      return {
        "memory at 1,000 used threads, MB": memory,
        "list a page of 50, ms": list,
        "disk per thread, KB": diskKb(site.home) / length,
      };
    },
  },

  history: {
    goals: { "turn on 150 turns, ms": 8, "restart, resume and turn, ms": 5, "fork, ms": 20 },
    async run(rig) {
      let server = await rig.open();
      const threadId = await longThread(server, rig);
      const turn = await medianMs(11, () => server.turn(threadId));
      const resumes = await inParallel(3, 1, async () => {
        await server.close();
        server = await warmed(rig);
        return elapsedMs(async () => {
          await server.call("thread/resume", { threadId, excludeTurns: true });
          await server.turn(threadId);
        });
      });
      return {
        "turn on 150 turns, ms": turn,
        "restart, resume and turn, ms": median(resumes),
        "fork, ms": await medianMs(21, () => server.call("thread/fork", { threadId, excludeTurns: true })),
      };
    },
  },

  paging: {
    goals: { "page of 50 turns, ms": 2, "page of 50 items, ms": 2 },
    async run(rig) {
      const server = await rig.open();
      const threadId = await longThread(server, rig);
      async function perPage(method: string, total: number, params = {}) {
        const readAll = async (cursor?: string): Promise<number> => {
          const { data, nextCursor } = await server.call(method, { threadId, limit: 50, cursor, ...params });
          return data.length + (nextCursor ? await readAll(nextCursor) : 0);
        };
        return (await medianMs(11, async () => assert.equal(await readAll(), total))) / (total / 50);
      }
      return {
        "page of 50 turns, ms": await perPage("thread/turns/list", 150 * rig.scale, { itemsView: "full" }),
        "page of 50 items, ms": await perPage("thread/items/list", 300 * rig.scale),
      };
    },
  },

  search: {
    goals: { "a word in one of 200 threads, ms": 5, "a word in all of them, ms": 5 },
    async run({ open, scale }) {
      const server = await open();
      await fillThreads(server, 200 * scale, (index) => `${prose(2048)} weaving ${index === 7 ? "shuttle" : ""}`);
      const time = (searchTerm: string, hits: number) =>
        medianMs(21, async () =>
          assert.equal((await server.call("thread/search", { searchTerm, limit: 25 })).data.length, hits),
        );
      return {
        "a word in one of 200 threads, ms": await time("shuttle", 1),
        "a word in all of them, ms": await time("weaving", 25),
      };
    },
  },

  resume: {
    goals: { "200 threads, with a turn, ms each": 5, "memory afterwards, MB": 2 },
    async run(rig) {
      const first = await rig.open();
      const ids = await fillThreads(first, 200 * rig.scale).finally(first.close);
      const server = await warmed(rig);
      const each = await msEach(ids.length, 32, async (index) => {
        await server.call("thread/resume", { threadId: ids[index], excludeTurns: true });
        await server.turn(ids[index]!);
      });
      return { "200 threads, with a turn, ms each": each, "memory afterwards, MB": memoryMb(server.pid) };
    },
  },

  // Codex has no import, since rollouts are its own store. Both can resume a file that they have never seen.
  rollout: {
    goals: { "resume a file of 150 turns, and turn, ms": 5 },
    async run(rig) {
      const { home, paths } = await rollouts(rig, (writer) => inParallel(3, 3, () => longThread(writer, rig)));
      const server = await warmed(rig);
      cpSync(join(home, "sessions"), join(rig.site.home, "sessions"), { recursive: true });
      const ms = await medianMs(paths.length, async (index) => {
        const path = paths[index]!.replace(home, rig.site.home);
        const { thread } = await server.call("thread/resume", { threadId: "", path, excludeTurns: true });
        await server.turn(thread.id);
      });
      return { "resume a file of 150 turns, and turn, ms": ms };
    },
  },

  import: {
    async run(rig) {
      const { home, paths } = await rollouts(rig, (writer) => fillThreads(writer, 500 * rig.scale));
      const ms = await elapsedMs(() =>
        execFileSync(programOf("heddle"), ["import", home], { env: rig.site.env, stdio: "pipe" }),
      );
      assert.equal((await (await rig.open()).call("thread/list", { limit: 50 })).data.length, 50);
      return { "500 threads, ms each": ms / paths.length };
    },
  },
};
