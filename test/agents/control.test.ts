import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { pause, say } from "../../src/testing/index.ts";
import {
  agentSite,
  collab,
  endOf,
  outputsOf,
  reachStates,
  shell,
  spawn,
  spawnFrom,
  treeOf,
} from "../support/agents.ts";
import { barriers } from "../support/barriers.ts";
import { processesIn } from "../support/processes.ts";
import { forever, gate, holds } from "../support/site.ts";

const FULL_ACCESS = { sandbox: "danger-full-access", approvalPolicy: "never" };
const count = (request, text: string) => JSON.stringify(request.input).split(text).length - 1;

test("mail is delivered once, in the recipient's next request, across kill -9", async () => {
  const site = await agentSite({
    "/root/a": [collab("send_message", { target: "/root", message: "A_NOTE" }), say("AN_ANSWER")],
  });
  const first = await site.launch();
  const root = await first.start();
  await endOf(first, await spawnFrom(first, root, "a"));
  await first.kill();
  for (const _ of [1, 2]) {
    const client = await site.launch();
    await client.call("thread/resume", { threadId: root });
    await client.turn(root);
    await client.kill();
  }
  expect(site.asked("/root").map((request) => [count(request, "A_NOTE"), count(request, "AN_ANSWER")])).toEqual([
    [1, 1],
    [1, 1],
  ]);
});

test("heddle/tree/continue carries on what a crash cut short, and runs no finished call again", async () => {
  const site = await agentSite(
    {
      "/root": [[spawn("a"), spawn("queued"), collab("wait_agent")], collab("wait_agent")],
      "/root/a": [shell("echo once >> log"), shell("echo started >> log; sleep 600", { yield_time_ms: 30_000 })],
    },
    { tables: "[heddle.agents]\nmax_running = 1" },
  );
  const first = await site.launch();
  const root = await first.start(FULL_ACCESS);
  await first.begin(root);
  const tree = await reachStates(first, root, {
    "/root": "AwaitingAgents",
    "/root/a": "RunningTools",
    "/root/queued": "Queued",
  });
  const log = () => (existsSync(join(site.cwd, "log")) ? readFileSync(join(site.cwd, "log"), "utf8") : "");
  await expect.poll(log, { timeout: 20_000 }).toBe("once\nstarted\n");
  expect((await treeOf(first, root))["/root/a"].detail).toMatch(/sleep 600/);
  await first.kill();

  const second = await site.launch();
  expect((await treeOf(second, root))["/root/a"].state).toBe("NotLoaded");
  const ids = Object.values(tree).map(({ threadId }) => threadId);
  expect((await second.call("heddle/tree/continue", { threadId: root })).continued).toEqual(ids);
  for (const id of ids) expect((await endOf(second, id)).status).toBe("completed");
  expect(log()).toBe("once\nstarted\n");
  expect(outputsOf(site.asked("/root/a").at(-1))).toEqual([
    expect.stringMatching(/code 0/),
    expect.stringMatching(/outcome is unknown/),
  ]);
  expect(count(site.asked("/root/queued")[0], "task queued")).toBe(1);
  expect((await second.call("heddle/tree/continue", { threadId: root })).continued).toEqual([]);
});

test("heddle/tree/interrupt stops streams, queued children and a command that ignores signals, in that subtree only", async () => {
  const dropped = gate();
  const streams = (_, res) => {
    res.on("close", dropped.open);
    return [pause(forever)];
  };
  const site = await agentSite(
    {
      "/root/top": [streams],
      "/root/top/stubborn": [
        shell("trap '' TERM INT HUP; echo pid=$$; while :; do sleep 1; done", { yield_time_ms: 30_000 }),
      ],
    },
    { tables: "[heddle.agents]\nmax_running = 3", others: () => [pause(forever)] },
  );
  const client = await site.launch();
  const root = await client.start(FULL_ACCESS);
  await spawnFrom(client, root, "aside");
  const top = await spawnFrom(client, root, "top");
  const below = [await spawnFrom(client, top, "stubborn"), await spawnFrom(client, top, "queued")];
  await client.waitFor("item/commandExecution/outputDelta", ({ delta }) => delta.includes("pid="));
  await expect.poll(() => site.asked("/root/top")).toHaveLength(1);
  const running = () => processesIn(site.cwd).filter((command) => command.includes("trap"));
  expect(running()).not.toEqual([]);

  await client.call("heddle/tree/interrupt", { threadId: top });
  for (const id of [top, ...below]) expect((await endOf(client, id)).status).toBe("interrupted");
  await dropped.opened;
  expect([running(), site.asked("/root/top/queued")]).toEqual([[], []]);
  expect((await treeOf(client, root))["/root/aside"].state).toMatch(/Sampling/);
  expect((await client.call("heddle/tree/continue", { threadId: top })).continued).toEqual([]);
});

test("a descendant's approval reaches whoever watches the root, even one who comes later, and is settled once", async () => {
  const site = await agentSite({
    "/root/a/b": [shell("echo ran >> log", { sandbox_permissions: "require_escalated", justification: "why" })],
  });
  const threads = site.embed();
  const [early, late] = [await threads.connect(), await threads.connect()];
  const earlyAnswer = gate<object>();
  early.onRequest = () => earlyAnswer.opened;
  const root = await early.start();
  const leaf = await spawnFrom(early, await spawnFrom(early, root, "a"), "b");
  expect((await early.waitFor("item/commandExecution/requestApproval")).threadId).toBe(leaf);
  expect((await treeOf(early, root))["/root/a/b"]).toMatchObject({
    state: "Registered.Running.AwaitingApproval",
    detail: expect.stringMatching(/echo ran/),
  });

  late.onRequest = () => {
    queueMicrotask(() => earlyAnswer.open({ decision: "accept" }));
    return { decision: "accept" };
  };
  await late.call("thread/resume", { threadId: root });
  await endOf(late, leaf);
  expect(readFileSync(join(site.cwd, "log"), "utf8")).toBe("ran\n");
  expect([early, late].map((client) => client.seen("serverRequest/resolved").length)).toEqual([1, 1]);
});

test("close_agent ends a subtree for good, and its edges stay closed after a restart", async () => {
  const site = await agentSite(
    {
      "/root": [
        collab("close_agent", { target: "a" }),
        [collab("followup_task", { target: "a", message: "more" }), collab("list_agents")],
        say("ok"),
      ],
    },
    { others: () => [pause(forever)] },
  );
  const first = await site.launch();
  const root = await first.start();
  await spawnFrom(first, await spawnFrom(first, root, "a"), "b");
  await first.turn(root);
  const [closed, refused, listed] = outputsOf(site.asked("/root").at(-1));
  expect([JSON.parse(closed!).previous_status, refused, JSON.parse(listed!).agents.length]).toEqual([
    "running",
    expect.stringMatching(/closed/),
    1,
  ]);
  expect((await first.call("thread/loaded/list")).data).toEqual([root]);
  await first.kill();
  expect(Object.values(await treeOf(await site.launch(), root)).map(({ edge }) => edge)).toEqual([
    null,
    "Closed",
    "Closed",
  ]);
});

test("an ephemeral tree forks, mails and lists without the store, and goes with its root", async () => {
  const site = await agentSite(
    { "/root": [[spawn("a", { fork_turns: "all" }), collab("wait_agent")]], "/root/a": [say("AN_ANSWER")] },
    { top: "thread_unload_delay_secs = 0" },
  );
  const client = await site.launch();
  const root = await client.start({ ephemeral: true });
  await client.turn(root, "EARLIER_WORDS");
  expect(JSON.stringify(site.asked("/root/a")[0].input)).toMatch(/EARLIER_WORDS.*spawned you made this call.*task a/);
  expect(holds(site.asked("/root")[1], "AN_ANSWER")).toBe(true);
  expect(Object.keys(await treeOf(client, root))).toEqual(["/root", "/root/a"]);
  expect((await client.call("thread/list", { parentThreadId: root })).data).toEqual([]);
  await client.call("thread/unsubscribe", { threadId: root });
  await client.waitFor("thread/closed", ({ threadId }) => threadId === root);
  expect((await client.call("thread/loaded/list")).data).toEqual([]);
});

test("archiving or deleting a root takes its tree along", async () => {
  const site = await agentSite({}, { others: () => [pause(forever)] });
  const client = await site.launch();
  const root = await client.start();
  const child = await spawnFrom(client, root, "a");
  await client.call("thread/archive", { threadId: root });
  expect((await client.call("thread/list", { parentThreadId: root, archived: true })).data).toMatchObject([
    { id: child, status: { type: "notLoaded" } },
  ]);
  await client.call("thread/delete", { threadId: root });
  await expect(client.call("thread/read", { threadId: child })).rejects.toThrow(child);
});

test("a role's own worker can die without the parent's, which is told", async () => {
  const site = await agentSite(
    { "/root": [[spawn("a", { agent_type: "risky" }), collab("wait_agent")], say("ok")] },
    { tables: "[heddle.agents.roles.risky]\ndedicated_worker = true", others: () => [pause(forever)] },
  );
  const worker = barriers(site.home);
  const client = await site.embed({ workerFiles: worker.workerFiles }).connect();
  const root = await client.start();
  const turn = client.turn(root);
  const child = (await reachStates(client, root, { "/root": "AwaitingAgents", "/root/a": "Sampling" }))["/root/a"]
    .threadId;
  expect(worker.workerOf(child)).not.toBe(worker.workerOf(root));
  worker.inflict(child, "exit");
  expect((await turn).status).toBe("completed");
  expect(count(site.asked("/root")[1], "The agent failed: The worker thread")).toBe(1);
});
