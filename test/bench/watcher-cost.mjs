// What a watcher costs a busy server, on Linux. After a build: node test/bench/watcher-cost.mjs [ROUNDS] [WATCHER...]
import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";
import { stringify } from "smol-toml";
import { WebSocket } from "ws";
import { connect } from "../../dist/index.js";
import { startModel } from "../../dist/testing.js";
import { findBrowser } from "../../scripts/find-browser.mjs";

const THREADS = 64;
const TURNS_EACH = 40;
const TURNS_ALONE = 500;
const TICK_MS = 10;

/** Each begins to watch the fleet and one busy thread, and returns the function that stops it. */
const WATCHERS = {
  none: async () => () => {},
  // The page's watch, timeline and subscription, without the drawing.
  async stream(url, threadId) {
    const socket = new WebSocket(url);
    const replies = new EventEmitter();
    socket.on("message", (line) => {
      const { id, result } = JSON.parse(line);
      if (id) replies.emit(id, result);
    });
    const call = async (method, params) => {
      socket.send(JSON.stringify({ id: method, method, params }));
      return (await once(replies, method))[0];
    };
    await once(socket, "open");
    const capabilities = { experimentalApi: true, optOutNotificationMethods: ["thread/status/changed"] };
    await call("initialize", { clientInfo: { name: "watcher", version: "1" }, capabilities });
    await call("thread/resume", { threadId, excludeTurns: true });
    const follow = async ({ cursor }) => {
      await call("heddle/inspect/timeline", { threadId });
      return follow(await call("heddle/inspect/watch", { cursor }));
    };
    void follow(await call("heddle/inspect/watch", {}));
    return () => socket.close();
  },
  async page(url, threadId) {
    const browser = await chromium.launch({ executablePath: findBrowser() });
    const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
    await page.goto(`${url}#/agents/${threadId}`);
    await page.locator(".state").first().waitFor();
    return () => browser.close();
  },
};

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

async function elapsedMs(work) {
  const begin = performance.now();
  await work();
  return performance.now() - begin;
}

function cpuMs(pid) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ").slice(11, 13);
  return (Number(user) + Number(system)) * TICK_MS;
}

async function measure(watch, model) {
  const home = mkdtempSync(join(tmpdir(), "heddle-watch-"));
  writeFileSync(join(home, "config.toml"), stringify(model.config));
  const args = ["dist/heddle.cjs", "app-server", "--listen", "unix://", "--dashboard"];
  const server = spawn(process.execPath, args, { env: { HEDDLE_HOME: home } });
  const lines = [];
  for await (const line of createInterface({ input: server.stderr })) if (lines.push(line) === 2) break;
  const client = await connect("unix://", { home });
  const ends = new Map();
  client.listen(({ method, params }) => method === "turn/completed" && ends.get(params.threadId)(params.turn));
  const turn = async (threadId) => {
    const ended = new Promise((resolve) => ends.set(threadId, resolve));
    await client.request("turn/start", { threadId, input: [{ type: "text", text: "Go on." }] });
    if ((await ended).status !== "completed") throw new Error("A turn did not complete.");
  };
  const start = async () => (await client.request("thread/start", { cwd: home })).thread.id;
  const ids = await Promise.all(Array.from({ length: THREADS }, start));
  const stop = await watch(new URL(lines[0].split(" ")[1]), ids[0]);

  const alone = [];
  for (let i = 0; i < TURNS_ALONE; i++) alone.push(await elapsedMs(() => turn(ids[i % THREADS])));
  const cpuBefore = cpuMs(server.pid);
  const lane = async (id) => {
    for (let i = 0; i < TURNS_EACH; i++) await turn(id);
  };
  const wall = await elapsedMs(() => Promise.all(ids.map(lane)));
  const cpu = cpuMs(server.pid) - cpuBefore;

  await Promise.all([stop(), client.close()]);
  server.kill();
  await once(server, "exit");
  rmSync(home, { recursive: true });
  const turns = THREADS * TURNS_EACH;
  return { "alone, ms": median(alone), "64 at a time, ms each": wall / turns, "server CPU, ms each": cpu / turns };
}

const [rounds = "5", ...chosen] = process.argv.slice(2);
const runs = Object.fromEntries((chosen.length ? chosen : Object.keys(WATCHERS)).map((name) => [name, []]));
const model = await startModel(undefined, { record: false });
for (let round = 0; round < Number(rounds); round++) {
  // In turn from either end, so that no watcher always follows the same one.
  for (const name of round % 2 ? Object.keys(runs).reverse() : Object.keys(runs))
    runs[name].push(await measure(WATCHERS[name], model));
}
await model.close();

function summary(values) {
  const [middle, least, most] = [median(values), Math.min(...values), Math.max(...values)].map((n) => n.toFixed(2));
  return `${middle} (${least}-${most})`;
}
const rowOf = (all) => Object.fromEntries(Object.keys(all[0]).map((key) => [key, summary(all.map((run) => run[key]))]));
console.table(Object.fromEntries(Object.entries(runs).map(([name, all]) => [name, rowOf(all)])));
