import { expect, test } from "vitest";
import { call, pause, say } from "../../src/testing/index.ts";
import { agentSite, collab, endOf, outputsOf, reachStates, spawn, spawnFrom, treeOf } from "../support/agents.ts";
import { forever, gate, holds } from "../support/site.ts";

const limits = (text: string) => ({ tables: `[heddle.agents]\n${text}` });
const hangs = () => [pause(forever)];

test("past max_running a child waits in Queued, while another tree runs on", async () => {
  const firstMayEnd = gate();
  const site = await agentSite(
    { "/root/a": [[pause(firstMayEnd.opened), say("A")]] },
    { ...limits("max_running = 2"), others: hangs },
  );
  const client = await site.launch();
  const [root, otherRoot] = [await client.start(), await client.start()];
  for (const name of ["a", "b", "c", "d"]) await spawnFrom(client, root, name);
  const tree = await reachStates(client, root, {
    "/root/a": "Sampling",
    "/root/b": "Sampling",
    "/root/c": "Queued",
    "/root/d": "Queued",
  });
  expect(tree["/root/c"]).toMatchObject({
    parentThreadId: root,
    edge: "Open",
    state: "Registered.Running.Queued",
    detail: expect.stringMatching(/slot/),
  });

  await spawnFrom(client, otherRoot, "z");
  await reachStates(client, otherRoot, { "/root/z": "Sampling" });
  firstMayEnd.open();
  await reachStates(client, root, { "/root/a": "Idle", "/root/c": "Sampling", "/root/d": "Queued" });
  expect(site.asked("/root/d")).toEqual([]);
});

test("a waiting parent holds no slot and makes no model call, so one slot is enough for a deep tree", async () => {
  const delegate = (name) => [[spawn(name), collab("wait_agent")]];
  const site = await agentSite(
    { "/root": delegate("a"), "/root/a": delegate("b"), "/root/a/b": delegate("c"), "/root/a/b/c": [say("LEAF")] },
    limits("max_running = 1"),
  );
  const client = await site.launch();
  expect((await client.turn(await client.start())).status).toBe("completed");
  expect(["/root", "/root/a", "/root/a/b"].map((path) => site.asked(path).length)).toEqual([2, 2, 2]);
  expect(holds(site.asked("/root/a/b")[1], "LEAF")).toBe(true);
});

test("a child that waits on the client's tool holds no slot either", async () => {
  const site = await agentSite({ "/root/a": [call("delegate", {})] }, limits("max_running = 1"));
  const client = await site.launch();
  client.onRequest = async (_, { threadId }: any) => {
    await endOf(client, await spawnFrom(client, threadId, "b"));
    return { success: true, contentItems: [] };
  };
  const root = await client.start({
    dynamicTools: [{ type: "function", name: "delegate", description: "", inputSchema: {} }],
  });
  expect((await endOf(client, await spawnFrom(client, root, "a"))).status).toBe("completed");
});

test("a child that gets a 429 backs off and queues again, for a bounded time", async () => {
  const limited = (_, res) => void res.writeHead(429).end('{"error":{"message":"slow down"}}');
  const site = await agentSite(
    { "/root/lucky": [limited, limited, say("through")] },
    { ...limits("rate_limit_patience_secs = 1"), provider: "stream_max_retries = 0", others: limited },
  );
  const client = await site.launch();
  const root = await client.start();
  const [lucky, unlucky] = [await spawnFrom(client, root, "lucky"), await spawnFrom(client, root, "unlucky")];
  expect((await reachStates(client, root, { "/root/unlucky": "Retrying" }))["/root/unlucky"].detail).toMatch(
    /retry.*slow down/,
  );
  expect((await endOf(client, lucky)).status).toBe("completed");
  expect((await endOf(client, unlucky)).error.message).toMatch(/slow down/);
});

test("max_depth and max_total are named when they refuse, also after a restart", async () => {
  const site = await agentSite(
    { "/root": [["b", "c", "d"].map((name) => spawn(name))] },
    limits("max_depth = 1\nmax_total = 3"),
  );
  const first = await site.launch();
  const root = await first.start();
  await expect(spawnFrom(first, await spawnFrom(first, root, "a"), "deep")).rejects.toThrow(/max_depth is 1/);
  await first.turn(root);
  expect(outputsOf(site.asked("/root")[1])[2]).toMatch(/max_total is 3/);
  await first.kill();
  const second = await site.launch();
  await second.call("thread/resume", { threadId: root });
  await expect(spawnFrom(second, root, "e")).rejects.toThrow(/max_total is 3/);
});

/** Uses all the output that it is allowed. */
const greedy = (request, res) => {
  const usage = {
    input_tokens: 100,
    output_tokens: request.max_output_tokens,
    total_tokens: 100 + request.max_output_tokens,
  };
  res.writeHead(200, { "content-type": "text/event-stream" });
  res.end(`data: ${JSON.stringify({ type: "response.completed", response: { id: "r", usage } })}\n\n`);
};

test("parallel calls cannot overshoot token_budget, and what is spent survives a restart", async () => {
  const site = await agentSite({}, { ...limits("token_budget = 50000"), others: greedy });
  const first = await site.launch();
  const root = await first.start();
  const children = await Promise.all([..."abcdefghij"].map((name) => spawnFrom(first, root, name)));
  const turns = await Promise.all(children.map((id) => endOf(first, id)));
  const spent = Object.values(await treeOf(first, root)).reduce((total, { tokens }) => total + tokens, 0);
  expect(spent).toBeGreaterThan(45_000);
  expect(spent).toBeLessThanOrEqual(50_000);
  expect(turns.at(-1).error).toMatchObject({
    message: expect.stringMatching(/token_budget/),
    codexErrorInfo: "sessionBudgetExceeded",
  });

  await first.kill();
  const second = await site.launch();
  await second.call("thread/resume", { threadId: root });
  expect((await second.turn(root)).error.message).toContain(`${spent} of 50000`);
});

test("a child's own token_budget covers its descendants and nobody else", async () => {
  const site = await agentSite({ "/root/poor": [greedy] });
  const client = await site.launch();
  const root = await client.start();
  const poor = await spawnFrom(client, root, "poor", { token_budget: 6000 });
  await endOf(client, poor);
  await endOf(client, await spawnFrom(client, poor, "first"));
  expect(site.asked("/root/poor")[0].max_output_tokens).toBeLessThan(6000);
  const heir = await spawnFrom(client, poor, "heir", { message: "x".repeat(20_000) });
  expect((await endOf(client, heir)).error.message).toMatch(/token_budget of \/root\/poor /);
  expect((await endOf(client, await spawnFrom(client, root, "free"))).status).toBe("completed");
  expect(site.asked("/root/free")[0].max_output_tokens).toBeUndefined();
});
