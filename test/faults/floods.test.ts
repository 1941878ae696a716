import { once } from "node:events";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { pause, say } from "../../src/testing/index.ts";
import { forever, gate, makeSite } from "../support/site.ts";

const peakMb = ({ process }) =>
  Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${process.pid}/status`, "utf8"))![1]) / 1024;

const replyTo = (client, id) =>
  new Promise<any>((resolve) => client.listen((message) => message.id === id && !message.method && resolve(message)));

test("each of thousands of pipelined requests gets one reply: a result or -32001", async () => {
  const client = await (await makeSite()).launch();
  const threadId = await client.start();
  const methods = ["thread/read", "thread/name/set", "thread/loaded/list", "thread/turns/list"];
  await Promise.allSettled(
    Array.from({ length: 30_000 }, (_, index) => client.call(methods[index % 4]!, { threadId, name: "n" })),
  );
  const replies = client.log.filter(({ method }) => !method).slice(2);
  expect(new Set(replies.map(({ id }) => id)).size).toBe(30_000);
  expect(replies).toHaveLength(30_000);
  expect(replies.filter(({ error }) => error && error.code !== -32001)).toEqual([]);
  expect((await client.turn(threadId)).status).toBe("completed");
});

test("invalid UTF-8, lone surrogates and deep nesting each get their reply, and spoil nothing", async () => {
  const site = await makeSite();
  const client = await site.launch();
  const threadId = await client.start();
  const send = (id, ...pieces) => {
    const reply = replyTo(client, id);
    client.process.stdin.write(
      Buffer.concat([`\ufeff{"id":"${id}",`, ...pieces, "}\r\n"].map((piece) => Buffer.from(piece))),
    );
    return reply;
  };
  const turn = (id, text) =>
    send(id, `"method":"turn/start","params":{"threadId":"${threadId}","input":[{"type":"text","text":"`, text, '"}]}');
  await client.ended((await turn("bytes", [0x61, 0xff, 0xfe])).result.turn.id);
  await client.ended((await turn("surrogate", "b\\ud800")).result.turn.id);
  expect(await client.transcript(threadId)).toEqual(["a\ufffd\ufffd", "re:a\ufffd\ufffd", "b\ufffd", "re:b\ufffd"]);

  const deep = "[".repeat(100_000) + "]".repeat(100_000);
  expect((await send("deep", `"method":"thread/start","params":{"config":{"a":${deep}}}`)).error.message).toMatch(
    /nested/,
  );
  expect((await send("method", `"method":${deep}`)).error.code).toBe(-32600);
  expect((await send("aside", `"method":"thread/loaded/list","params":{},"trace":${deep}`)).result.data).toEqual([
    threadId,
  ]);
});

test("a huge line is refused before it ends, with a null id and under a cap on memory", async () => {
  const client = await (await makeSite()).launch();
  const refusal = replyTo(client, null);
  const megabyte = Buffer.alloc(1 << 20, "x");
  for (let count = 0; count < 600; count++)
    if (!client.process.stdin.write(megabyte)) await once(client.process.stdin, "drain");
  expect((await refusal).error.message).toMatch(/at most \d+ bytes/);
  client.process.stdin.write("\n");
  expect((await client.call("thread/loaded/list", { padding: "x".repeat(40 << 20) })).data).toEqual([]);
  expect(peakMb(client)).toBeLessThan(450);
});

test("a model that stalls or is cut off fails its turn after its retries, and the thread goes on", async () => {
  const cut = (_, res) =>
    void res.writeHead(200, { "content-type": "text/event-stream" }).write("data: {", () => res.destroy());
  const replies = [() => [pause(forever)], cut, () => [say("back")]];
  const site = await makeSite({
    script: (request, res) => replies.shift()!(request, res),
    provider: "stream_idle_timeout_ms = 1000\nstream_max_retries = 1\nrequest_max_retries = 0",
  });
  const client = await site.launch();
  const threadId = await client.start();
  expect((await client.turn(threadId)).status).toBe("failed");
  expect(client.seen("error").map(({ error, willRetry }) => [willRetry, error.message])).toEqual([
    [true, expect.stringMatching(/idle timeout/)],
    [false, expect.any(String)],
  ]);
  expect((await client.turn(threadId)).status).toBe("completed");
});

/** Sends deltas for as long as anybody reads them. `stalled` opens when nobody has for a while. */
function flood(stalled = gate()) {
  const frame = (event) => `data: ${JSON.stringify(event)}\n\n`;
  const delta = frame({ type: "response.output_text.delta", item_id: "m", output_index: 0, delta: "x".repeat(8000) });
  return (_, res) => {
    const silence = setTimeout(stalled.open, 500);
    const pump = () => {
      silence.refresh();
      while (res.write(delta));
    };
    res.writeHead(200, { "content-type": "text/event-stream" });
    res.write(
      frame({
        type: "response.output_item.added",
        output_index: 0,
        item: { type: "message", role: "assistant", id: "m", content: [] },
      }),
    );
    res.on("drain", pump);
    pump();
  };
}

test("a model that never stops sending fails its turn at a limit, under a cap on memory", async () => {
  const client = (await makeSite({ script: flood() })).spawnServer();
  await client.initialize({ optOutNotificationMethods: ["item/agentMessage/delta"] });
  expect((await client.turn(await client.start())).error.message).toMatch(/reply of more than \d+ characters/);
  expect(peakMb(client)).toBeLessThan(300);
});

test("a reader that stalls while the model floods costs no memory, and can still interrupt", async () => {
  const stalled = gate();
  const client = await (await makeSite({ script: flood(stalled) })).launch();
  const threadId = await client.start();
  const turnId = await client.begin(threadId);
  client.lines.pause();
  await stalled.opened;
  const interrupted = client.call("turn/interrupt", { threadId, turnId });
  expect(peakMb(client)).toBeLessThan(200);
  client.lines.resume();
  await interrupted;
  expect((await client.ended(turnId)).status).toBe("interrupted");
});

test("with few file descriptors, turns queue for a connection and none fails", async () => {
  const [mayAnswer, crowded] = [gate(), gate()];
  let arrived = 0;
  const script = () => {
    if (++arrived === 20) crowded.open();
    return [pause(mayAnswer.opened), say("ok")];
  };
  const client = await (await makeSite({ script, tables: "[heddle]\nmax_workers = 1" })).launch({
    wrapper: ["sh", "-c", 'ulimit -n 128 && exec "$@"', "sh"],
  });
  const turnIds = await Promise.all(Array.from({ length: 300 }, async () => client.begin(await client.start())));
  await crowded.opened;
  expect(arrived).toBeLessThan(128);
  mayAnswer.open();
  for (const turnId of turnIds) expect((await client.ended(turnId)).status).toBe("completed");
});
