import * as fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Sqlite from "better-sqlite3";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { pause, say } from "../../src/testing/index.ts";
import { outputsOf, spawnFrom, treeOf } from "../support/agents.ts";
import { forever } from "../support/site.ts";
import { filler, openRepository, put, run, WRITABLE } from "../support/workspaces.ts";

const SEED = Number(process.env.SEED ?? 16);
const ROUNDS = Number(process.env.ROUNDS ?? 2);
const NAMES = Array.from({ length: 200 }, (_, index) => `files/${index}`);
const STEPS = ["spawn", "commit", "merge", "close"] as const;

test(`kill -9 at random points of spawn, commit, merge and close loses and leaks nothing (seed ${SEED})`, {
  timeout: 120_000 * ROUNDS,
}, async () => {
  let text = "start";
  // A turn that is carried on after a kill writes again if its command has not been seen to end.
  const others = (request) =>
    /exited with code 0|"exit_code":0/i.test(outputsOf(request).at(-1) ?? "")
      ? [say("done")]
      : [run(`for file in files/*; do echo ${text} > $file; done`)];
  const repository = await openRepository(Object.fromEntries(NAMES.map((name) => [name, "start\n"])), { others });
  const { cwd, git, read, branches, leftovers, merge, close } = repository;
  put(cwd, filler("node_modules"));
  const root = await repository.client.start(WRITABLE);
  const index = fs.readFileSync(join(cwd, ".git/index"));
  const contents = () => [...new Set(NAMES.map(read))];
  const spares = () => fs.readdirSync(join(cwd, "files")).length - NAMES.length;
  const tookMs = { spawn: 0, commit: 0, merge: 0, close: 0 };

  /** One child's whole life. The server is killed in `victim`, at this share of the time that the step took before. */
  async function live(name: string, victim?: (typeof STEPS)[number], share = 0) {
    const before = `${text}\n`;
    text = name;
    async function step(kind: (typeof STEPS)[number], work: () => Promise<unknown>, recover: () => Promise<unknown>) {
      const startMs = performance.now();
      if (kind !== victim) {
        await work();
        tookMs[kind] = performance.now() - startMs;
        return;
      }
      work().catch(() => {});
      await sleep(share * tookMs[kind]);
      await repository.restart({ kill: true });
      await recover();
    }
    const idOf = async () => (await treeOf(repository.client, root))[`/root/${name}`]?.threadId;
    const carryOn = () => repository.client.call("heddle/tree/continue", { threadId: root });
    const spawn = () => spawnFrom(repository.client, root, name, { workspace: "worktree" });
    await step("spawn", spawn, async () => {
      await carryOn();
      if (!(await idOf())) await spawn();
    });
    const id = await idOf();
    const lastTurn = async () => (await repository.client.turns(id)).at(-1);
    const completed = () =>
      expect.poll(lastTurn, { timeout: 60_000, interval: 20 }).toMatchObject({ status: "completed" });
    await expect.poll(() => repository.client.transcript(id), { timeout: 60_000, interval: 10 }).toContain("done");
    await step("commit", completed, () => carryOn().then(completed));
    expect(git("show", `heddle/${name}-${id.slice(-12)}:files/199`)).toBe(name);

    const merged = async () => expect(await merge(id)).toEqual([]);
    await step("merge", merged, async () => {
      await expect.poll(spares, { timeout: 30_000 }).toBe(0);
      expect([[before], [`${name}\n`]]).toContainEqual(contents());
      await merged();
    });
    await step(
      "close",
      () => close(id),
      () => close(id),
    );
    await carryOn();
    expect([contents(), spares()]).toEqual([[`${name}\n`], 0]);
    await expect.poll(branches, { timeout: 30_000 }).toEqual([]);
  }

  await live("unharmed");
  const shares = await fc.sample(fc.integer({ min: 0, max: 100 }), {
    seed: SEED,
    numRuns: ROUNDS * STEPS.length,
    unbiased: true,
  });
  for (const [round, share] of shares.entries()) await live(`child_${round}`, STEPS[round % STEPS.length], share / 100);
  await repository.client.call("thread/delete", { threadId: root });
  await expect.poll(leftovers, { timeout: 30_000 }).toEqual([]);
  expect([fs.globSync(".git/**/*.lock", { cwd }), fs.readFileSync(join(cwd, ".git/index"))]).toEqual([[], index]);
  git("fsck", "--no-dangling");
});

test("a spawn that is killed once its checkout and branch exist leaves neither", async () => {
  const repository = await openRepository();
  const { home, branches, leftovers } = repository;
  const root = await repository.client.start(WRITABLE);
  spawnFrom(repository.client, root, "a", { workspace: "worktree", setup: "touch ready; sleep 600" }).catch(() => {});
  await expect.poll(() => fs.globSync("worktrees/*/ready", { cwd: home }), { timeout: 30_000 }).toHaveLength(1);
  expect(branches()).toHaveLength(1);
  await repository.restart({ kill: true });
  await expect.poll(() => [...branches(), ...leftovers()], { timeout: 30_000 }).toEqual([]);
});

test("the work of a turn that a crash cut short can be merged", async () => {
  const repository = await openRepository();
  repository.parts["/root/a"] = [run("echo half > a"), pause(forever)];
  const id = await spawnFrom(repository.client, await repository.client.start(WRITABLE), "a", {
    workspace: "worktree",
  });
  await repository.client.waitFor("item/completed", ({ item }) => item.type === "commandExecution");
  await repository.restart({ kill: true });
  expect([await repository.merge(id), repository.read("a")]).toEqual([[], "half\n"]);
});

test("a linked worktree of Heddle 0.1 goes on working, even one that a crash left locked", async () => {
  const repository = await openRepository();
  const { cwd, home, git, read, branches } = repository;
  const a = await repository.child(await repository.client.start(WRITABLE), "a", "touch committed");
  await repository.client.stop();
  for (const folder of ["worktrees", "workspaces"]) fs.rmSync(join(home, folder), { recursive: true });
  git("worktree", "add", a.folder, a.branch);
  const gitDir = join(cwd, ".git/worktrees", a.id);
  put(a.folder, { uncommitted: "left\n" });
  put(gitDir, { "index.lock": "" });
  const db = new Sqlite(join(home, "heddle.db"));
  db.prepare("UPDATE threads SET identity = json_set(identity, '$.agent.worktree.gitDir', ?) WHERE id = ?").run(
    gitDir,
    a.id,
  );
  db.close();
  await repository.restart();

  expect(await repository.again(a.id, "git status --short; touch later")).toMatch(/\?\? uncommitted/);
  expect(await repository.again(a.id, "touch own; git add own; git commit -qm Own && echo committed")).toMatch(
    /\ncommitted/,
  );
  expect(await repository.merge(a.id)).toEqual([]);
  await repository.close(a.id);
  expect(["committed", "uncommitted", "later", "own"].map(read)).toEqual(["", "left\n", "", ""]);
  expect([branches(), fs.existsSync(a.folder), fs.existsSync(gitDir)]).toEqual([[], false, false]);
});
