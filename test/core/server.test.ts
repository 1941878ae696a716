import { statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { input } from "../support/client.ts";
import { gate, makeSite } from "../support/site.ts";

test("a killed process loses nothing that it acknowledged", async () => {
  const site = await makeSite();
  const first = await site.launch();
  const [unused, used] = [await first.start({ model: "chosen" }), await first.start()];
  await first.turn(used, "one");
  const turnId = await first.begin(used, "hold");
  await first.waitFor("item/completed", ({ item }) => item.text === "partial");
  await first.call("turn/steer", { threadId: used, expectedTurnId: turnId, input: input("steer") });
  await first.kill();

  const second = await site.launch();
  expect(await second.transcript(used)).toEqual(["one", "re:one", "hold", "partial", "steer"]);
  expect((await second.turns(used)).map(({ status }) => status)).toEqual(["completed", "interrupted"]);
  expect((await second.call("thread/resume", { threadId: unused })).model).toBe("chosen");
  await second.call("thread/resume", { threadId: used });
  await second.turn(used, "two");
  expect(JSON.stringify(site.model.requests.at(-1)!.input)).toMatch(/re:one.*hold.*partial.*steer.*two/);
});

test("a steer that an interrupt overtakes stays in the history", async () => {
  const site = await makeSite();
  const client = await site.launch();
  const threadId = await client.start();
  const turnId = await client.begin(threadId, "hold");
  await client.waitFor("item/completed", ({ item }) => item.text === "partial");
  await Promise.all([
    client.call("turn/steer", { threadId, expectedTurnId: turnId, input: input("steer") }),
    client.call("turn/interrupt", { threadId, turnId }),
  ]);
  await client.turn(threadId, "next");
  expect(await client.transcript(threadId)).toEqual(["hold", "partial", "steer", "next", "re:next"]);
  expect(JSON.stringify(site.model.requests.at(-1)!.input)).toMatch(/steer.*<turn_aborted>.*next/);
});

test("requests about a thread that is not loaded take effect in the order sent", async () => {
  const site = await makeSite();
  const first = await site.launch();
  const threadId = await first.start();
  await first.turn(threadId, "one");
  await first.stop();

  const client = await site.launch();
  const replies = await Promise.allSettled([
    client.begin(threadId, "too early"),
    client.call("thread/name/set", { threadId, name: "first" }),
    client.call("thread/resume", { threadId }),
    client.begin(threadId, "hold"),
    client.call("thread/name/set", { threadId, name: "second" }),
    client.call("thread/archive", { threadId }),
    client.call("thread/resume", { threadId }),
    client.call("thread/unarchive", { threadId }),
  ]);
  expect(replies.map(({ status }) => status[0]).join("")).toBe("rfffffrf");
  expect(replies[2]).toMatchObject({ value: { thread: { name: "first" } } });
  expect(replies[7]).toMatchObject({ value: { thread: { name: "second", status: { type: "notLoaded" } } } });
  expect((await client.turns(threadId)).map(({ status }) => status)).toEqual(["completed", "interrupted"]);
});

test("the reply to turn/start comes before the turn's first event", async () => {
  const client = await (await makeSite()).launch();
  for (const ephemeral of [false, true]) {
    const { id } = await client.turn(await client.start({ ephemeral }));
    const about = client.log.filter(({ result, params }) => (result ?? params)?.turn?.id === id);
    expect(about.map(({ method }) => method ?? "reply")).toEqual(["reply", "turn/started", "turn/completed"]);
  }
});

test("a client that joins in the middle of a message gets each piece of it once", async () => {
  const rest = gate();
  const site = await makeSite({
    script: (_, res) => {
      const send = (event) => res.write(`data: ${JSON.stringify(event)}\n\n`);
      const item = { type: "message", role: "assistant", id: "m", content: [] };
      res.writeHead(200, { "content-type": "text/event-stream" });
      send({ type: "response.output_item.added", output_index: 0, item });
      send({ type: "response.output_text.delta", item_id: "m", output_index: 0, delta: "first " });
      void rest.opened.then(() => {
        send({ type: "response.output_text.delta", item_id: "m", output_index: 0, delta: "second" });
        send({
          type: "response.output_item.done",
          output_index: 0,
          item: { ...item, content: [{ type: "output_text", text: "first second" }] },
        });
        send({ type: "response.completed", response: { id: "r" } });
        res.end();
      });
    },
  });
  const threads = site.embed();
  const [early, late] = [await threads.connect(), await threads.connect()];
  const threadId = await early.start();
  const turnId = await early.begin(threadId);
  await early.waitFor("item/agentMessage/delta");
  const joining = late.call("thread/resume", { threadId });
  rest.open();
  const [turn] = (await joining).thread.turns;
  await early.ended(turnId);
  const pieces = [turn.items[1].text, ...late.seen("item/agentMessage/delta").map(({ delta }) => delta)];
  expect(pieces.join("")).toBe("first second");
});

test("a reader that stalls slows the model's stream, and then gets all of it", async () => {
  const [piece, pieces] = ["x".repeat(1000), 12_000];
  const blocked = gate<number>();
  const site = await makeSite({
    script: async (_, res) => {
      const send = (event) => res.write(`data: ${JSON.stringify(event)}\n\n`);
      res.writeHead(200, { "content-type": "text/event-stream" });
      send({
        type: "response.output_item.added",
        output_index: 0,
        item: { type: "message", role: "assistant", id: "m", content: [] },
      });
      for (let sent = 0; sent < pieces; sent++) {
        if (send({ type: "response.output_text.delta", item_id: "m", output_index: 0, delta: piece })) continue;
        // No event says that a socket will never drain; a long silence has to stand for it.
        const stalled = setTimeout(blocked.open, 500, sent);
        await new Promise((resolve) => res.once("drain", resolve));
        clearTimeout(stalled);
      }
      blocked.open(pieces);
      send({ type: "response.completed", response: { id: "r" } });
      res.end();
    },
  });
  const client = await site.launch();
  const threadId = await client.start();
  client.lines.pause();
  const turn = client.turn(threadId);
  expect(await blocked.opened).toBeLessThan(pieces);
  client.lines.resume();
  expect((await turn).status).toBe("completed");
  expect(client.seen("item/agentMessage/delta")).toHaveLength(pieces);
});

test("with no config and no key, a turn fails with the variable to set, and the new home is private", async () => {
  const site = await makeSite();
  const home = join(site.root, "new", "home");
  const client = await site.launch({ env: { HEDDLE_HOME: home }, args: ["--listen", "stdio://"] });
  expect((await client.turn(await client.start())).error.message).toMatch(/OPENAI_API_KEY/);
  expect(statSync(home).mode & 0o777).toBe(0o700);
});

test("with only a key, a turn goes to the OpenAI provider", async () => {
  const site = await makeSite();
  const env = { HEDDLE_HOME: join(site.root, "empty"), OPENAI_API_KEY: "not-a-real-key" };
  const client = await site.launch({ env, args: ["-c", `openai_base_url=${site.model.url}`] });
  expect((await client.turn(await client.start())).status).toBe("completed");
  expect(site.model.requests[0]!.headers.authorization).toBe("Bearer not-a-real-key");
});
