import { once } from "node:events";
import { createServer, connect as dialTcp } from "node:net";
import { join } from "node:path";
import { Transform } from "node:stream";
import { expect, onTestFinished, test } from "vitest";
import { connectSocket } from "../../src/client/socket-channel.ts";
import { MAX_MESSAGE_BYTES } from "../../src/protocol/json-limits.ts";
import { pause, say } from "../../src/testing/index.ts";
import { makeSite } from "../support/site.ts";
import { bearer, dial, listeningSite, spawnListening } from "./support.ts";

const DELTA = "item/agentMessage/delta";
const numbered = (count: number, width = 0) => Array.from({ length: count }, (_, n) => `${n}é `.padEnd(width, "."));
const textOf = (client) =>
  client
    .seen(DELTA)
    .map(({ delta }) => delta)
    .join("");
/** More than the kernel's buffers hold. */
const FLOOD = numbered(750, 4000);
const flood = () => Array.from({ length: 3 }, () => say(...FLOOD));

async function watching(site, count: number) {
  const clients = await Promise.all(Array.from({ length: count }, () => site.connect()));
  const threadId = await clients[0].start();
  for (const client of clients.slice(1)) await client.call("thread/resume", { threadId });
  return { clients, threadId };
}

/** A link to the listener that carries one chunk for each turn of the timers. */
async function slowLink(url: string) {
  const link = createServer((near) => {
    const far = dialTcp(Number(new URL(url).port), "127.0.0.1");
    const slow = new Transform({ transform: (chunk, _, done) => setTimeout(done, 1, null, chunk) });
    near
      .on("error", () => {})
      .pipe(far.on("error", () => {}))
      .pipe(slow)
      .pipe(near);
  });
  await once(link.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void link.close());
  return `ws://127.0.0.1:${(link.address() as any).port}`;
}

test("every client of a thread hears the same, one message a frame", async () => {
  const site = await listeningSite({ script: () => [say(...numbered(300))] });
  const { clients, threadId } = await watching(site, 20);
  const turnId = await clients[7].begin(threadId);
  await Promise.all(clients.map((client) => client.ended(turnId)));
  expect(new Set(clients.map(textOf))).toEqual(new Set([numbered(300).join("")]));
});

test("a client that stops reading holds up nobody", async () => {
  const limits = { paceCharacters: 1 << 20, stallMs: 3_600_000 };
  const site = await listeningSite({ script: flood }, { limits });
  const { clients, threadId } = await watching(site, 2);
  const [healthy, stalled] = clients;
  stalled.webSocket.pause();
  const turn = await healthy.turn(threadId);
  expect(turn.status).toBe("completed");

  stalled.webSocket.resume();
  await stalled.ended(turn.id);
  expect(textOf(stalled) === textOf(healthy)).toBe(true);
});

test.each([
  ["for too long", { stallMs: 500 }],
  ["until it is too far behind", { stallMs: 3_600_000, maxCharacters: 1 << 20, paceCharacters: 1 << 19 }],
])("a client that stops reading %s is dropped", async (_, limits) => {
  const site = await listeningSite(
    { script: () => Array.from({ length: 40 }, () => say(...FLOOD.slice(0, 50))) },
    { limits },
  );
  const stalled = await site.connect();
  const threadId = await stalled.start();
  await stalled.begin(threadId);
  stalled.webSocket.pause();
  await expect.poll(() => site.server.services.threads.require(threadId).watchers.size, { timeout: 30_000 }).toBe(0);
  stalled.webSocket.resume();
  expect(await stalled.closed).toBe(1006);
});

test("a slow reader survives a flood and a reply that are both beyond the limit", async () => {
  const limits = { paceCharacters: 1 << 19, maxCharacters: 7 << 20 };
  const site = await listeningSite({ script: flood }, { limits });
  const slow = await dial(await slowLink(site.listener.url), { headers: bearer(site.listener.token) });
  const threadId = await slow.start();
  await slow.turn(threadId);
  const [, ...stored] = await slow.transcript(threadId);
  expect([textOf(slow) === FLOOD.join("").repeat(3), stored.join("") === textOf(slow)]).toEqual([true, true]);
});

test("a peer that answers no ping is dropped", async () => {
  const site = await listeningSite({}, { limits: { heartbeatMs: 200 } });
  const [alive, dead] = [await site.connect(), await site.connect({ autoPong: false })];
  expect(await dead.closed).toBe(1006);
  await once(alive.webSocket, "ping");
  expect((await alive.turn(await alive.start())).status).toBe("completed");
});

test("a frame over the limit closes its own socket and no other; a malformed one is passed over", async () => {
  const site = await listeningSite();
  const [greedy, other] = [await site.connect(), await site.connect()];
  greedy.webSocket.send(Buffer.alloc(MAX_MESSAGE_BYTES + 1, " "));
  other.webSocket.send("{not json");
  expect(await greedy.closed).toBe(1009);
  expect((await other.turn(await other.start())).status).toBe("completed");
});

test("a client that reconnects in mid-message rebuilds it with no gap and no repeat", async () => {
  const pieces = numbered(5000);
  const site = await listeningSite({
    script: (_request, res) => {
      const write = (event) => res.write(`data: ${JSON.stringify(event)}\n\n`);
      const item = { type: "message", id: "m", role: "assistant", content: [] };
      write({ type: "response.output_item.added", output_index: 0, item });
      const timer = setInterval(() => {
        const delta = `${pieces[sent.length % pieces.length]}`;
        sent.push(delta);
        write({ type: "response.output_text.delta", item_id: "m", output_index: 0, delta });
      }, 1);
      res.on("close", () => clearInterval(timer));
    },
  });
  const sent: string[] = [];
  let client = await site.connect();
  const threadId = await client.start();
  await client.begin(threadId);
  await client.waitFor(DELTA);

  for (let round = 0; round < 10; round++) {
    client.webSocket.terminate();
    client = await site.connect();
    const { thread } = await client.call("thread/resume", { threadId });
    await client.waitFor(DELTA);
    const rebuilt = thread.turns[0].items.at(-1).text + textOf(client);
    expect(rebuilt).toBe(sent.join("").slice(0, rebuilt.length));
  }
});

test("at SIGTERM clients hear how their turns end before they are closed", async () => {
  const site = await makeSite({ script: () => [say("partial"), pause(600_000)] });
  const server = await spawnListening(site, `unix://${join(site.root, "s")}`);
  const client = await dial(server.url);
  const { rpc } = await connectSocket(server.url, { home: site.home });
  const turnId = await client.begin(await client.start());
  await client.waitFor(DELTA);
  server.process.kill("SIGTERM");

  expect([await client.closed, await server.exited]).toEqual([1001, [0, null]]);
  expect(client.seen("turn/completed")).toMatchObject([{ turn: { id: turnId, status: "interrupted" } }]);
  await expect(rpc.request("thread/list", {})).rejects.toThrow("shutting down");
});
