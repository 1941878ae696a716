// A client of one node, with threads on another.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { call, pause, say } from "../../src/testing/index.ts";
import { agentSite, collab, outputsOf, reachStates, spawn, spawnFrom, treeOf } from "../support/agents.ts";
import { input } from "../support/client.ts";
import { echo, forever, lastUserText, makeSite } from "../support/site.ts";
import { APPROVAL, escalated, twoNodes } from "./support.ts";

test("a turn streams, is steered and interrupted, and another node's client joins it midway", async () => {
  const { client, far, startFar } = await twoNodes(await makeSite());
  const threadId = await startFar();
  const bystander = await far.connect();
  const from = client.log.length;
  expect(await client.turn(threadId, "one")).toMatchObject({ status: "completed", items: [{ text: "re:one" }] });
  const heard = client.log.slice(from).filter(({ params }) => !params || params.threadId === threadId);
  expect(heard.map(({ method = "reply" }) => method).filter((method) => !/^item|Usage/.test(method))).toEqual([
    "reply",
    "thread/status/changed",
    "turn/started",
    "thread/status/changed",
    "turn/completed",
  ]);

  const turnId = await client.begin(threadId, "hold");
  await client.waitFor("item/agentMessage/delta", ({ delta }) => delta === "partial");
  await expect
    .poll(() => bystander.seen("thread/status/changed").filter((it) => it.threadId === threadId))
    .toHaveLength(3);
  expect(bystander.seen("turn/started")).toEqual([]);
  const { thread } = await bystander.call("thread/resume", { threadId });
  expect(thread.turns.at(-1)).toMatchObject({ status: "inProgress", items: [{}, { text: "partial" }] });
  await client.call("turn/steer", { threadId, expectedTurnId: turnId, input: input("steer") });
  await client.call("turn/interrupt", { threadId, turnId });
  expect([(await client.ended(turnId)).status, (await bystander.ended(turnId)).status]).toEqual([
    "interrupted",
    "interrupted",
  ]);
  expect(await client.transcript(threadId)).toEqual(expect.arrayContaining(["one", "re:one", "hold", "steer"]));

  const fork = (await client.call("thread/fork", { threadId, beforeTurnId: turnId })).thread.id;
  await client.turn(fork, "two");
  expect(await bystander.transcript(fork)).toEqual(["one", "re:one", "two", "re:two"]);
  await client.call("thread/delete", { threadId });
  await bystander.waitFor("thread/deleted");
  await expect(client.call("thread/resume", { threadId })).rejects.toThrow("no rollout found");
  await expect(client.begin(crypto.randomUUID())).rejects.toThrow("thread not found");
});

test("approvals and a client's tools reach it from both nodes at once, each under an id of its own", async () => {
  const site = await makeSite({
    script: (request) => {
      const outputs = outputsOf(request);
      if (outputs.length === 2) return [say(outputs[1]!)];
      return [outputs.length ? call("lookup", {}) : escalated(`env > ${lastUserText(request)}`)];
    },
  });
  const { client, near, startOn, startFar } = await twoNodes(site);
  const dynamicTools = [{ type: "function", name: "lookup", description: "Looks.", inputSchema: { type: "object" } }];
  const params = { approvalPolicy: "on-request", sandbox: "read-only", dynamicTools };
  const [yes, no] = [await startFar(params), await startOn(near, client, params)];
  client.onRequest = async (method, { threadId }) => {
    if (method !== APPROVAL) return { success: true, contentItems: [{ type: "inputText", text: `for ${threadId}` }] };
    await expect.poll(() => client.seen(APPROVAL)).toHaveLength(2);
    return { decision: threadId === yes ? "accept" : "decline" };
  };
  const turns = await Promise.all([client.turn(yes, "yes"), client.turn(no, "no")]);
  expect(turns.map(({ items }) => items[0].text)).toEqual([`for ${yes}`, `for ${no}`]);
  expect(existsSync(join(site.cwd, "no"))).toBe(false);
  expect(readFileSync(join(site.cwd, "yes"), "utf8")).not.toMatch(/HEDDLE_DATABASE_URL|RIVET_ENDPOINT/);
  const asked = client.log.filter(({ method }) => method === APPROVAL);
  expect(new Set(asked.map(({ id }) => id)).size).toBe(2);
  for (const { id, params } of asked)
    expect(client.seen("serverRequest/resolved")).toContainEqual({ threadId: params.threadId, requestId: id });
});

test("subagents run on their root's node, and are watched and controlled from the other", async () => {
  const site = await agentSite({
    "/root": [spawn("quick"), collab("wait_agent"), say("gathered")],
    "/root/quick": [say("found it")],
    "/root/slow": [pause(forever), pause(forever)],
  });
  const { client, near, far, hostOf, startFar } = await twoNodes(site);
  const root = await startFar();
  expect((await client.turn(root)).items).toMatchObject([{ text: "gathered" }]);
  expect(JSON.stringify(site.asked("/root").at(-1).input)).toContain("found it");
  const quick = (await treeOf(client, root))["/root/quick"].threadId;
  expect(await hostOf(client, quick)).toBe(far);
  expect(client.seen("turn/completed").map(({ threadId }) => threadId)).toEqual([quick, root]);

  for (const top of [root, await startFar({ ephemeral: true })]) {
    const slow = await spawnFrom(client, top, "slow");
    const stranger = await near.connect();
    await reachStates(stranger, slow, { "/root/slow": "Sampling" });
    await stranger.call("heddle/tree/interrupt", { threadId: slow });
    expect((await client.waitFor("turn/completed", (it) => it.threadId === slow)).turn.status).toBe("interrupted");
  }
});

test("listing, search, projects and the fleet span the nodes", async () => {
  const { client, near, far, startOn, startFar } = await twoNodes(await makeSite());
  const [there, here] = [await startFar(), await startOn(near, client)];
  await client.turn(here, "a needle here");
  await client.turn(there, "a needle there");
  await client.begin(there, "hold");
  await client.waitFor("item/agentMessage/delta", ({ delta }) => delta === "partial");
  const clients = [client, await far.connect()];
  for (const asker of clients) {
    const threads = [
      { id: here, status: { type: "idle" }, canAcceptDirectInput: true },
      { id: there, status: { type: "active" }, canAcceptDirectInput: true },
    ];
    expect((await asker.call("thread/list")).data).toMatchObject(threads);
    expect((await asker.call("thread/search", { searchTerm: "NEEDLE" })).data.map((it) => it.thread)).toMatchObject(
      threads,
    );
    const { data } = await asker.call("thread/loaded/list");
    expect(data).toEqual(expect.arrayContaining([here, there]));
    expect(await asker.call("thread/loaded/list", { limit: 1 })).toEqual({ data: [data[0]], nextCursor: data[0] });
    await expect
      .poll(() => asker.call("heddle/inspect/watch"))
      .toMatchObject({
        fleet: { nodes: [{}, {}], waiting: [{ threadId: there }] },
        agents: expect.arrayContaining([here, there].map((threadId) => expect.objectContaining({ threadId }))),
      });
  }
  await client.call("project/create", { name: "Shared", roots: [], idempotencyKey: "key" });
  await clients[1]!.waitFor("project/changed");
  expect(client.seen("project/changed")).toHaveLength(1);

  const { cursor } = await client.call("heddle/inspect/watch");
  await far.end("SIGKILL");
  await expect
    .poll(() => client.call("heddle/inspect/watch", { cursor }))
    .toMatchObject({ reset: false, removed: expect.arrayContaining([there]), fleet: { nodes: [{}] } });
});

test("messages far larger than a frame pass both ways", async () => {
  const long = "🧵".repeat(50_000);
  const site = await makeSite({
    record: false,
    script: (request) => (lastUserText(request) === "flood" ? [say(...Array(40).fill(long))] : echo(request)),
  });
  const { client, startFar } = await twoNodes(site);
  const threadId = await startFar();
  expect((await client.turn(threadId, "flood")).items[0].text === long.repeat(40)).toBe(true);
  expect(client.seen("item/agentMessage/delta").every(({ delta }) => delta === long)).toBe(true);
  const items = [{ type: "message", role: "user", content: [{ type: "input_text", text: long.repeat(150) }] }];
  expect(await client.call("thread/inject_items", { threadId, items })).toEqual({});
  expect(client.seen("warning")).toEqual([]);
});
