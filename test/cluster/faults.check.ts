// Nodes and PostgreSQL fail with trees in the middle of their turns. The engine has its default thresholds.
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { type AddressInfo, connect, createServer } from "node:net";
import { join } from "node:path";
import { expect, test } from "vitest";
import { pause, say } from "../../src/testing/index.ts";
import { outputsOf, pathOf, shell, spawnFrom, treeOf } from "../support/agents.ts";
import { input, type TestClient } from "../support/client.ts";
import { gate, holds, makeSite } from "../support/site.ts";
import { ENGINE_URL, engine, postgres } from "./services.ts";
import { APPROVAL, clusterOn, escalated, twoNodes } from "./support.ts";

/** Its model answers "first" at once. Any other reply waits for `release`, and then says or does what is `late`. */
async function heldSite(late: any[] = [say("finished")]) {
  const released = gate();
  const site = await makeSite({
    top: 'sandbox_mode = "danger-full-access"',
    script: (request) =>
      holds(request, "second") || pathOf(request) !== "/root"
        ? [say("so far"), pause(released.opened), ...late]
        : [say("ok")],
  });
  const release = () => {
    site.model.script = () => [say("finished")];
    released.open();
  };
  return { ...site, release };
}

/** A finished turn, then an open one with a steer and a subagent at work. All of that has been acknowledged. */
async function busyTree(client: TestClient, root: string) {
  await client.turn(root, "first");
  const turnId = await client.begin(root, "second");
  const child = await spawnFrom(client, root, "child");
  for (const threadId of [root, child])
    await client.waitFor("item/agentMessage/delta", (it) => it.threadId === threadId && it.delta === "so far");
  await client.call("turn/steer", { threadId: root, expectedTurnId: turnId, input: input("steer") });
  const childTurnId = (await client.waitFor("turn/started", (it) => it.threadId === child)).turn.id;
  return { root, child, turnIds: [turnId, childTurnId] };
}
type Tree = Awaited<ReturnType<typeof busyTree>>;

async function busyCluster(site: Awaited<ReturnType<typeof heldSite>>) {
  const cluster = await twoNodes(site);
  const { client, near, startOn, startFar } = cluster;
  const trees = await Promise.all([1, 2, 3].map(async () => busyTree(client, await startFar())));
  return { ...cluster, trees, spared: await busyTree(client, await startOn(near, client)) };
}

async function expectEnds(client: TestClient, trees: Tree[], status: string) {
  for (const turnId of trees.flatMap(({ turnIds }) => turnIds)) {
    expect((await client.ended(turnId)).status).toBe(status);
    expect(client.seen("turn/completed").filter(({ turn }) => turn.id === turnId)).toHaveLength(1);
  }
}

async function expectWhole(client: TestClient, { root, child }: Tree) {
  for (const threadId of [root, child])
    await expect.poll(async () => (await client.turns(threadId)).at(-1).status).toBe("completed");
  const said = (await client.transcript(root)).filter((text) => ["first", "ok", "second", "steer"].includes(text));
  expect(said).toEqual(["first", "ok", "second", "steer"]);
  expect((await client.transcript(root)).includes("finished")).toBe(true);
  expect(Object.keys(await treeOf(client, root))).toEqual(["/root", "/root/child"]);
}

async function continueAll(client: TestClient, trees: Tree[]) {
  for (const tree of trees) {
    const { continued } = await client.call("heddle/tree/continue", { threadId: tree.root });
    expect(continued).toEqual([tree.root, tree.child]);
    await expectWhole(client, tree);
  }
}

test("when a node is killed, its trees go on elsewhere with all that was acknowledged", async () => {
  const site = await heldSite();
  const { client, near, far, trees, spared, hostOf, startFar } = await busyCluster(site);
  const [idle, ephemeral] = [await startFar(), await startFar({ ephemeral: true })];
  const lostTurn = await client.begin(ephemeral, "second");
  await far.end("SIGKILL");
  const askedMeanwhile = client.turn(idle, "first");

  await expectEnds(client, trees, "interrupted");
  expect((await askedMeanwhile).status).toBe("completed");
  expect((await client.ended(lostTurn)).status).toBe("failed");
  await client.waitFor("thread/closed", ({ threadId }) => threadId === ephemeral);
  expect(await hostOf(client, trees[0]!.root)).toBe(near);
  site.release();
  await expectEnds(client, [spared], "completed");
  await continueAll(client, trees);
});

test("a node that is paused and wakes commits nothing, runs no tool, and lets go of its trees", async () => {
  const site = await heldSite([shell("touch stale-$PPID")]);
  const { client, near, far, startFar, hostOf, sql } = await twoNodes(site);
  const trees = await Promise.all([1, 2].map(async () => busyTree(client, await startFar())));
  const idle = await startFar();
  far.signal("SIGSTOP");
  await expectEnds(client, trees, "interrupted");
  await client.turn(idle, "first");

  // The paused node's streams now end in a tool call. Only the first tree has gone on by the time that it reads them.
  site.release();
  await continueAll(client, trees.slice(0, 1));
  await client.waitFor("item/completed", ({ item }) => item.kind === "completed");
  const held = [idle, ...trees.flatMap(({ root, child }) => [root, child])];
  const snapshot = () =>
    sql("SELECT id, head, epoch, (SELECT count(*) FROM entries) FROM threads WHERE id = ANY ($1) ORDER BY key", held);
  const before = await snapshot();
  const heard = client.log.length;
  far.signal("SIGCONT");
  const woken = await far.connect();
  for (const threadId of held) {
    const sessionsOnFar = async () =>
      (await woken.call("heddle/inspect/timeline", { threadId })).sessions.filter(({ id }) =>
        id.includes(`:${far.pid}/`),
      );
    await expect.poll(async () => (await sessionsOnFar())[0]?.ending).toBeTruthy();
  }
  expect(await snapshot()).toEqual(before);
  expect(readdirSync(site.cwd)).toEqual([]);
  expect(client.log.slice(heard).filter(({ params }) => held.includes(params?.threadId))).toEqual([]);

  await continueAll(woken, trees.slice(1));
  expect(await hostOf(woken, idle)).toBe(near);
  expect((await client.turn(await startFar(), "first")).status).toBe("completed");
});

test("a command that is approved after its tree has gone stale does not run, and the whole tree stops", async () => {
  const site = await heldSite();
  const { startNode, sql } = await clusterOn(site);
  const client = await (await startNode()).connect();
  const root = await client.start({ approvalPolicy: "on-request", sandbox: "read-only" });
  const child = await spawnFrom(client, root, "child");
  const childTurn = (await client.waitFor("item/agentMessage/delta")).turnId;
  site.model.script = () => [escalated("touch stale")];
  client.onRequest = async () => {
    await sql("UPDATE trees SET epoch = epoch + 1, owner = 'another node'");
    return { decision: "accept" };
  };
  expect((await client.turn(root, "first")).status).not.toBe("completed");
  expect((await client.ended(childTurn)).status).toBe("interrupted");
  expect(readdirSync(site.cwd)).toEqual([]);

  site.release();
  expect(await client.call("heddle/tree/continue", { threadId: root })).toEqual({ continued: [root, child] });
  expect(await sql("SELECT epoch > 2 AS taken FROM trees")).toEqual([{ taken: true }]);
});

test("a node that is drained hands over its trees, and an approval that was open is asked again", async () => {
  const site = await heldSite();
  const { client, far, trees, spared, startFar } = await busyCluster(site);
  const own = await far.connect();
  await own.call("thread/resume", { threadId: trees[0]!.root });
  const asking = await startFar({ approvalPolicy: "on-request", sandbox: "read-only" });
  const command = () => escalated("echo ran >> log");
  const [stale, held] = [gate<object>(), site.model.script];
  site.model.script = (request, res) => (holds(request, "ask me") ? [command()] : held(request, res));
  client.onRequest = () => stale.opened;
  await client.begin(asking, "ask me");
  await client.waitFor(APPROVAL);

  expect(await far.end("SIGTERM")).toEqual([0, null]);
  await expectEnds(client, trees, "interrupted");
  await expectEnds(own, trees.slice(0, 1), "interrupted");
  await client.waitFor("serverRequest/resolved");
  site.release();
  await expectEnds(client, [spared], "completed");
  await continueAll(client, trees);

  stale.open({ decision: "accept" });
  site.model.script = (request) => [say(outputsOf(request).length === 1 ? "approved" : "the call was not made again")];
  client.onRequest = () => ({ decision: "accept" });
  expect(existsSync(join(site.cwd, "log"))).toBe(false);
  await client.call("heddle/tree/continue", { threadId: asking });
  await client.waitFor("turn/completed", ({ turn }) => turn.items[0]?.text === "approved");
  expect(readFileSync(join(site.cwd, "log"), "utf8")).toBe("ran\n");
});

test("turns outlast a crash of PostgreSQL, and none is acknowledged until it is back", async () => {
  const site = await heldSite();
  const { client, far, trees, spared, startFar } = await busyCluster(site);
  const idle = await startFar();
  await postgres.crash();
  const ends = client.seen("turn/completed").length;
  const meanwhile = [client.turn(idle, "first"), client.start()];
  try {
    site.release();
    await expect.poll(() => site.model.requests.some((request) => holds(request, "steer"))).toBe(true);
    expect(client.seen("turn/completed")).toHaveLength(ends);
  } finally {
    await postgres.start();
  }
  await Promise.all(meanwhile);
  await expectEnds(client, [...trees, spared], "completed");
  for (const tree of [...trees, spared]) await expectWhole(client, tree);

  await expect.poll(async () => (await client.call("heddle/inspect/watch")).fleet.nodes).toHaveLength(2);
  const other = await far.connect();
  await expect
    .poll(() =>
      client.call("thread/name/set", { threadId: idle, name: "Back" }).then(() => other.seen("thread/name/updated")),
    )
    .not.toEqual([]);
});

test("turns outlast a crash of the engine, and their clients hear how they ended", async () => {
  const site = await heldSite();
  const { client, far, trees, spared, sql } = await busyCluster(site);
  engine.crash();
  try {
    await expect.poll(() => far.output.join()).toContain("Connection refused");
    site.release();
    await expect.poll(() => sql("SELECT id FROM threads WHERE open_turn IS NOT NULL")).toEqual([]);
  } finally {
    await engine.start();
  }
  await expectEnds(client, [...trees, spared], "completed");
  for (const tree of [...trees, spared]) await expectWhole(client, tree);
});

/** A way to the engine that can lose the next reply. It cuts that socket when `before` has ended. */
async function lossyWayToEngine() {
  let before: (() => Promise<unknown>) | undefined;
  const proxy = createServer((near) => {
    const far = connect(6420, "127.0.0.1");
    let [isLink, isCut] = [false, false];
    near.once("data", (head) => {
      isLink = head.includes("/gateway/");
    });
    near.on("error", () => {}).pipe(far.on("error", () => {}));
    far.on("end", () => isCut || near.end());
    far.on("data", (bytes) => {
      if (isLink && before && bytes.includes('"result"')) {
        isCut = true;
        void before().finally(() => [near.destroy(), far.destroy()]);
        before = undefined;
      }
      if (!isCut) near.write(bytes);
    });
  });
  await once(proxy.listen(0, "127.0.0.1").unref(), "listening");
  async function losingReply<Result>(call: () => Promise<Result>, meanwhile = async (): Promise<unknown> => null) {
    before = meanwhile;
    const result = await call();
    expect(before).toBeUndefined();
    return result;
  }
  return { url: ENGINE_URL.replace("6420", String((proxy.address() as AddressInfo).port)), losingReply };
}

test("a call whose reply is lost takes effect once, whether its owner stays or changes", async () => {
  const site = await heldSite();
  const { url, losingReply } = await lossyWayToEngine();
  const { startNode, startOn, sql } = await clusterOn(site);
  const client = await (await startNode({ env: { RIVET_ENDPOINT: url } })).connect();

  const root = await losingReply(() => client.start());
  expect((await losingReply(() => client.turn(root, "first"))).status).toBe("completed");
  const { thread } = await losingReply(() => client.call("thread/fork", { threadId: root }));
  expect(thread.turns).toHaveLength(1);
  const expectedTurnId = await client.begin(root, "second");
  await client.waitFor("item/agentMessage/delta", ({ delta }) => delta === "so far");
  await losingReply(() => client.call("turn/steer", { threadId: root, expectedTurnId, input: input("steer") }));
  const child = await losingReply(() => spawnFrom(client, root, "child"));
  expect((await sql("SELECT id FROM threads ORDER BY key")).map(({ id }) => id)).toEqual([root, thread.id, child]);

  const far = await startNode();
  const moving = await startOn(far, client);
  const turn = await losingReply(
    () => client.turn(moving, "second"),
    () => far.end("SIGTERM"),
  );
  expect(turn.status).toBe("interrupted");
  expect((await client.turns(moving)).map(({ id }) => id)).toEqual([turn.id]);

  site.release();
  await expectWhole(client, { root, child, turnIds: [] });
});
