// The figures of docs/cluster.md: `MEASURE=1 npm run test:cluster`. It judges none of them.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "vitest";
import type { TestClient } from "../support/client.ts";
import { makeSite } from "../support/site.ts";
import { twoNodes } from "./support.ts";

const TREES = 500;
const AT_ONCE = 16;

const print = (name: string, value: number, unit: string) => console.log(`${name}: ${value.toFixed(2)} ${unit}`);

async function timeOf(work: () => Promise<unknown>) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

/** The first half of the runs warms up. */
async function median(name: string, runs: number, work: () => Promise<unknown>) {
  const times: number[] = [];
  while (times.length < 2 * runs) times.push(await timeOf(work));
  print(name, times.slice(runs).sort((a, b) => a - b)[runs >> 1]!, "ms");
}

async function latencies(where: string, client: TestClient, threadId: string) {
  const forgetting = (work: () => Promise<unknown>) => () => work().then(() => client.log.splice(0));
  await median(
    `${where}: a call that stores nothing`,
    1000,
    forgetting(() => client.call("heddle/inspect/attach", { threadId })),
  );
  await median(
    `${where}: a turn`,
    100,
    forgetting(() => client.turn(threadId)),
  );
  await median(
    `${where}: thread/list`,
    100,
    forgetting(() => client.call("thread/list")),
  );
  await median(
    `${where}: thread/start`,
    30,
    forgetting(() => client.start()),
  );
}

/** The CPU time in ms, and the proportional memory in KB, of some processes. */
function useOf(pids: number[]) {
  const read = (pid: number, file: string) => readFileSync(`/proc/${pid}/${file}`, "utf8");
  const sum = (of: (pid: number) => number) => pids.reduce((total, pid) => total + of(pid), 0);
  const ticks = (pid: number) => read(pid, "stat").split(") ")[1]!.split(" ").slice(11, 15).map(Number);
  return {
    cpuMs: sum((pid) => 10 * ticks(pid).reduce((a, b) => a + b)),
    memoryKb: sum((pid) => Number(/Pss:\s+(\d+)/.exec(read(pid, "smaps_rollup"))?.[1])),
  };
}

const pidsOf = (name: string) =>
  execFileSync("pgrep", ["-x", name], { encoding: "utf8" }).trim().split("\n").map(Number);

test("hop", async () => {
  const site = await makeSite({ record: false });
  const alone = await site.launch();
  await latencies("One machine", alone, await alone.start());
  const { client, startFar } = await twoNodes(site);
  await latencies("Cluster", client, await startFar());
});

test("load", async () => {
  const { near, far, sql } = await twoNodes(await makeSite({ record: false }));
  const quiet = { optOutNotificationMethods: ["thread/started", "thread/status/changed"] };
  const lanes = await Promise.all(
    Array.from({ length: AT_ONCE }, async () => ({ client: await near.connect(quiet), ids: [] as string[] })),
  );
  const parts = () => ({ nodes: [near.pid, far.pid], engine: pidsOf("rivet-engine"), PostgreSQL: pidsOf("postgres") });
  const uses = () => Object.entries(parts()).map(([name, pids]) => ({ name, ...useOf(pids) }));
  const bytes = async () =>
    Number(
      (await sql("SELECT pg_database_size(current_database()) - pg_total_relation_size('receipts') AS size"))[0].size,
    );
  async function phase(
    what: string,
    count: number,
    work: (lane: (typeof lanes)[number], index: number) => Promise<unknown>,
  ) {
    const [before, bytesBefore, each] = [uses(), await bytes(), Math.ceil(count / AT_ONCE)];
    const ms = await timeOf(() =>
      Promise.all(
        lanes.map(async (lane) => {
          for (let index = 0; index < each; index++) await work(lane, index).then(() => lane.client.log.splice(0));
        }),
      ),
    );
    const done = each * AT_ONCE;
    print(`${what}, ${AT_ONCE} at a time`, (1000 * done) / ms, "a second");
    for (const [index, { name, cpuMs, memoryKb }] of uses().entries()) {
      print(`${what}: CPU of ${name}`, (cpuMs - before[index]!.cpuMs) / done, "ms");
      print(`${what}: memory of ${name}`, (memoryKb - before[index]!.memoryKb) / done, "KB");
    }
    print(`${what}: database`, ((await bytes()) - bytesBefore) / done / 1024, "KB");
  }
  const start = async ({ client, ids }) => ids.push(await client.start());
  const turn = ({ client, ids }, index: number) => client.turn(ids[index % ids.length]);
  await phase("Warming up: a tree", TREES, start);
  await phase("Warming up: a turn", 2 * TREES, turn);
  await phase("A tree", TREES, start);
  await phase("A turn", 4 * TREES, turn);
});

test.each(["SIGTERM", "SIGKILL", "SIGSTOP"] as const)("failover after %s", async (signal) => {
  const { client, far, startFar } = await twoNodes(await makeSite());
  const threadIds: string[] = [];
  while (threadIds.length < 10) threadIds.push(await startFar());
  const turnIds = await Promise.all(threadIds.map((threadId) => client.begin(threadId, "hold")));
  const ms = await timeOf(() => {
    far.signal(signal);
    return Promise.all(
      threadIds.map((threadId, index) => client.ended(turnIds[index]!).then(() => client.turn(threadId))),
    );
  });
  print(`From ${signal} until each of 10 trees has finished a turn on the other node`, ms / 1000, "s");
});
