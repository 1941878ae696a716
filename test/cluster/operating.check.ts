// Setting a cluster up, moving into it, and what its nodes must share.
import { spawnSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { builtFile } from "../../src/support/built-file.ts";
import { pause, say } from "../../src/testing/index.ts";
import { IMAGE } from "../store/contract.ts";
import { pathOf, reachStates, spawnFrom, treeOf } from "../support/agents.ts";
import { input } from "../support/client.ts";
import { echo, forever, makeSite } from "../support/site.ts";
import { databaseUrl, ENGINE_URL } from "./services.ts";
import { clusterOn } from "./support.ts";

test("a home moves in whole, a running tree is left for later, and a second run adds nothing twice", async () => {
  const site = await makeSite({
    script: (request) => (pathOf(request) === "/root" ? echo(request) : [pause(forever)]),
  });
  const { env, startNode } = await clusterOn(site);
  const move = () =>
    spawnSync(process.execPath, [builtFile("heddle.cjs"), "move-to-cluster"], { env, encoding: "utf8" });
  expect(move()).toMatchObject({ status: 1, stderr: expect.stringContaining("There is no") });

  const first = await site.launch();
  const { project } = await first.call("project/create", { name: "Loom", roots: [], idempotencyKey: "key" });
  const source = await first.start({ projectId: project.id });
  await first.turn(source, "", { input: [...input("a needle"), { type: "image", url: IMAGE }] });
  const fork = (await first.call("thread/fork", { threadId: source })).thread.id;
  const undone = await first.turn(fork, "undone");
  await first.call("thread/revert", { threadId: fork, beforeTurnId: undone.id });
  await first.turn(fork, "forked");
  await first.call("thread/name/set", { threadId: fork, name: "A fork" });
  const turns = [await first.turns(source), await first.turns(fork)];
  await first.stop();
  const second = await site.launch();
  const root = await second.start();
  await second.turn(root, "lead");
  const child = await spawnFrom(second, root, "child");
  await reachStates(second, root, { "/root/child": "Sampling" });

  expect(move()).toMatchObject({ status: 1, stdout: expect.stringMatching(new RegExp(`Left ${root}.*\n.* 2 moved`)) });
  await second.kill();
  expect(move()).toMatchObject({ status: 0, stdout: "Threads: 2 moved, 2 already in the cluster.\n" });

  const client = await (await startNode()).connect();
  expect([await client.turns(source), await client.turns(fork)]).toEqual(turns);
  expect((await client.call("thread/list", { projectId: project.id })).data).toMatchObject([
    { id: fork, name: "A fork" },
    { id: source },
  ]);
  expect((await client.call("thread/search", { searchTerm: "needle" })).data).toHaveLength(2);
  site.model.script = () => [say("moved")];
  expect(await client.call("heddle/tree/continue", { threadId: root })).toEqual({ continued: [child] });
  await client.waitFor("turn/completed", ({ threadId, turn }) => threadId === child && turn.status === "completed");
  expect(Object.keys(await treeOf(client, root))).toEqual(["/root", "/root/child"]);
  await client.call("thread/resume", { threadId: fork });
  await client.turn(fork, "again");
  expect(JSON.stringify(site.requestsOf(fork).at(-1).input)).toMatch(/a needle.*forked.*again/);
});

test("a tree does not wake where its workspace is missing or is another folder, but can still be read", async () => {
  const site = await makeSite();
  const { startNode } = await clusterOn(site);
  const disk = join(site.root, "disk");
  const [missing, different] = [join(disk, "missing"), join(disk, "different")];
  for (const folder of [missing, different]) mkdirSync(folder, { recursive: true });
  const seeing = await startNode();
  const first = await seeing.connect();
  const threadId = await first.start({ cwd: missing });
  await first.turn(threadId, "kept");

  // This node has a disk of its own at that path.
  const mount = `mount -t tmpfs none ${disk} && mkdir ${different} && exec "$@"`;
  const blind = await startNode({ wrapper: ["unshare", "--mount", "sh", "-c", mount, "sh"] });
  const client = await blind.connect();
  await expect(client.start({ cwd: different })).rejects.toThrow("is not the same folder on nodes");
  await client.call("thread/resume", { threadId });
  await seeing.end("SIGTERM");
  const refusal = new RegExp(`The workspace ${missing} is not a folder on node .*:${blind.pid}\\. .*every node mounts`);
  await client.waitFor("warning", ({ message }) => refusal.test(message));
  await client.waitFor("thread/closed");
  await expect(client.call("thread/resume", { threadId })).rejects.toThrow(refusal);
  expect(await client.transcript(threadId)).toEqual(["kept", "re:kept"]);
});

test("a tree that nobody uses gives up its actor and wakes again, and nothing stays of an ephemeral one", async () => {
  const site = await makeSite({ top: "thread_unload_delay_secs = 0" });
  const { startNode, sql } = await clusterOn(site);
  const client = await (await startNode()).connect();
  const [stored, ephemeral] = [await client.start(), await client.start({ ephemeral: true })];
  await client.turn(stored, "one");
  for (const threadId of [stored, ephemeral]) await client.call("thread/unsubscribe", { threadId });
  const trees = () => sql("SELECT id, epoch::integer, owner FROM trees");
  await expect.poll(trees, { interval: 500 }).toEqual([{ id: stored, epoch: 1, owner: null }]);
  await client.call("thread/resume", { threadId: stored });
  await client.turn(stored, "two");
  expect(await trees()).toEqual([{ id: stored, epoch: 2, owner: expect.any(String) }]);
  await expect(client.begin(ephemeral)).rejects.toThrow("thread not found");
});

test("a node serves stdio with nothing but the protocol on it, and ends with its input", async () => {
  const site = await makeSite();
  const { env } = await clusterOn(site);
  const client = await site.launch({ args: ["--cluster"], env: { ...env, RIVET_LOG_LEVEL: "debug" } });
  expect((await client.turn(await client.start(), "one")).status).toBe("completed");
  expect(await client.stop()).toEqual([0, null]);
});

test("a wrong database or token is named, and no password with it", async () => {
  const { startNode } = await clusterOn(await makeSite());
  const refusal = (env: object) => startNode({ env }).catch(({ message }) => message);
  const HEDDLE_DATABASE_URL = databaseUrl("absent").replace("@", ":secret@");
  const refusals = await Promise.all([
    refusal({ HEDDLE_DATABASE_URL }),
    refusal({ RIVET_ENDPOINT: ENGINE_URL.replace("@", "secret@") }),
  ]);
  expect(refusals).toEqual([
    expect.stringMatching(/Cannot use PostgreSQL: database "absent" does not exist.*HEDDLE_DATABASE_URL/),
    expect.stringMatching(/Cannot join the engine at 127.0.0.1:6420.*RIVET_ENDPOINT/),
  ]);
  expect(refusals.join()).not.toContain("secret");
});
