// Subagents, through the `agents` tools. A scenario's `script` plays the subagents.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { pause, say } from "../../src/testing/index.ts";
import { collab, shell, spawn } from "../support/agents.ts";
import { input } from "../support/client.ts";
import { forever, gate, holds } from "../support/site.ts";
import { openScenario, refused, until } from "./scenario.ts";
import { httpError, perform, replies, toolNames } from "./scripts.ts";
import { listed } from "./threads.ts";

const answers = () => [say("CHILD_ANSWER")];
const hangs = () => [pause(forever)];

/** The thread id of the subagent at a path, once its start is announced. */
const agentAt = async (client, path: string): Promise<string> =>
  (await client.waitFor("item/completed", ({ item }) => item.kind === "started" && item.agentPath === path)).item
    .agentThreadId;

/** Waits until a subagent has ended `count` turns, and its parent has been told each time. */
const reported = (client, threadId: string, count = 1) =>
  until(
    () =>
      client.items("subAgentActivity").filter((item) => item.kind === "completed" && item.agentThreadId === threadId)
        .length >= count,
  );

async function statuses(client, model, root) {
  const [output] = await perform(client, model, root, collab("list_agents"));
  return Object.fromEntries(JSON.parse(output).agents.map((agent) => [agent.agent_name, agent.agent_status]));
}

test("a spawned agent works on its task, and wait_agent returns when its answer is in the parent's input", async () => {
  const { client, model, site } = await openScenario();
  const waiting = client.waitFor(
    "item/started",
    ({ item }) => item.type === "collabAgentToolCall" && item.tool === "wait",
  );
  model.script = () => [pause(waiting), say("CHILD_ANSWER")];
  const root = await client.start();
  const [spawned, waited] = await perform(
    client,
    model,
    root,
    spawn("scout", { message: "THE_TASK" }),
    collab("wait_agent"),
  );
  for (const name of ["spawn_agent", "send_message", "followup_task", "wait_agent", "interrupt_agent", "list_agents"])
    expect(
      toolNames(model.requests[0]).some((offered) => offered.endsWith(`.${name}`)),
      name,
    ).toBe(true);
  expect(JSON.parse(spawned).task_name).toBe("/root/scout");
  expect(JSON.parse(waited).timed_out).toBe(false);
  expect(holds(site.requestsOf(await agentAt(client, "/root/scout"))[0], "THE_TASK")).toBe(true);
  expect(holds(site.requestsOf(root).at(-1), "CHILD_ANSWER")).toBe(true);
});

test("a subagent is a thread of its own that streams to the client, names its parent and takes no direct input", async () => {
  const { client, model } = await openScenario({ script: answers });
  const root = await client.start();
  await perform(client, model, root, spawn("scout"));
  const child = await agentAt(client, "/root/scout");
  const { turn } = await client.waitFor("turn/completed", ({ threadId }) => threadId === child);
  expect(turn.items.at(-1).text).toBe("CHILD_ANSWER");
  await client.waitFor("item/agentMessage/delta", ({ threadId }) => threadId === child);

  const { thread } = await client.call("thread/read", { threadId: child });
  const origin = thread.source.subAgent.thread_spawn;
  expect([thread.parentThreadId, origin.parent_thread_id, origin.depth, origin.agent_path]).toEqual([
    root,
    root,
    1,
    "/root/scout",
  ]);
  expect(await listed(client, {})).toEqual([root]);
  expect(await listed(client, { parentThreadId: root })).toEqual([child]);
  await refused(client.call("turn/start", { threadId: child, input: input("hi") }));
});

test("a subagent inherits the parent's history unless fork_turns is none", async () => {
  const { client, model, site } = await openScenario({ script: answers });
  const root = await client.start();
  await client.turn(root, "EARLIER_WORDS");
  await perform(client, model, root, collab("spawn_agent", { task_name: "heir", message: "task" }), spawn("blank"));
  for (const [path, inherits] of [
    ["/root/heir", true],
    ["/root/blank", false],
  ]) {
    const child = await agentAt(client, path);
    expect(holds(await until(() => site.requestsOf(child)[0]), "EARLIER_WORDS"), path).toBe(inherits);
  }
});

test("a subagent works in its parent's folder under its parent's sandbox", async () => {
  const {
    client,
    model,
    site: { cwd, root },
  } = await openScenario({ script: replies([shell("touch inside ../outside")]) });
  await perform(
    client,
    model,
    await client.start({ sandbox: "workspace-write", approvalPolicy: "never" }),
    spawn("worker"),
  );
  await reported(client, await agentAt(client, "/root/worker"));
  expect([existsSync(join(cwd, "inside")), existsSync(join(root, "outside"))]).toEqual([true, false]);
});

test("send_message only queues for an idle agent, while followup_task starts its turn", async () => {
  const { client, model, site } = await openScenario({ script: answers });
  const root = await client.start();
  await perform(client, model, root, spawn("scout", { message: "FIRST_TASK" }));
  const child = await agentAt(client, "/root/scout");
  await reported(client, child);
  await perform(client, model, root, collab("send_message", { target: "scout", message: "A_NOTE" }));
  expect(await statuses(client, model, root)).toEqual({
    "/root": "running",
    "/root/scout": { completed: "CHILD_ANSWER" },
  });
  expect(site.requestsOf(child)).toHaveLength(1);
  await perform(client, model, root, collab("followup_task", { target: "/root/scout", message: "SECOND_TASK" }));
  await reported(client, child, 2);
  for (const marker of ["FIRST_TASK", "CHILD_ANSWER", "A_NOTE", "SECOND_TASK"])
    expect(holds(site.requestsOf(child).at(-1), marker), marker).toBe(true);
});

test("a subagent outlives its parent's turn, and its answer waits for the parent's next one", async () => {
  const { client, model, site } = await openScenario();
  const { opened, open } = gate();
  model.script = () => [pause(opened), say("LATE_ANSWER")];
  const root = await client.start();
  await perform(client, model, root, spawn("slow"));
  open();
  await reported(client, await agentAt(client, "/root/slow"));
  await perform(client, model, root, shell("true")); // The mail may skip a turn's first request, but not its second.
  expect(holds(site.requestsOf(root).at(-1), "LATE_ANSWER")).toBe(true);
  expect(client.seen("turn/started").filter(({ threadId }) => threadId === root)).toHaveLength(2);
});

test("a subagent's failure is told to the parent and does not fail it", async () => {
  const { client, model, site } = await openScenario({ script: httpError(400, { message: "CHILD_BROKE" }) });
  const root = await client.start();
  await perform(client, model, root, spawn("doomed"));
  const child = await agentAt(client, "/root/doomed");
  expect((await client.waitFor("turn/completed", ({ threadId }) => threadId === child)).turn.status).toBe("failed");
  await until(
    async () =>
      (await client.turn(root, "any news?")).status === "completed" &&
      holds(site.requestsOf(root).at(-1), "CHILD_BROKE"),
  );
  expect((await statuses(client, model, root))["/root/doomed"].errored).toMatch(/CHILD_BROKE/);
});

test("agents.max_threads caps the running subagents, and interrupt_agent frees a slot", async () => {
  const { client, model, site } = await openScenario({ tables: "[agents]\nmax_threads = 3", script: hangs });
  const root = await client.start();
  const outputs = await perform(client, model, root, ...["a", "b", "c", "d"].map((name) => spawn(name)));
  expect(outputs[3]).toMatch(/limit/);
  expect(Object.keys(await statuses(client, model, root)).sort()).toEqual(["/root", "/root/a", "/root/b", "/root/c"]);

  const child = await agentAt(client, "/root/a");
  await until(() => site.requestsOf(child).length);
  const [stopped] = await perform(client, model, root, collab("interrupt_agent", { target: "a" }));
  expect(JSON.parse(stopped).previous_status).toBe("running");
  expect((await client.waitFor("turn/completed", ({ threadId }) => threadId === child)).turn.status).toBe(
    "interrupted",
  );
  expect(JSON.parse((await perform(client, model, root, spawn("e")))[0]).task_name).toBe("/root/e");
});

test("a taken name, a malformed name and an unknown target are refused to the model", async () => {
  const { client, model } = await openScenario({ script: hangs });
  const root = await client.start();
  const [, taken, malformed, unknown] = await perform(
    client,
    model,
    root,
    spawn("twin"),
    spawn("twin"),
    spawn("Not/Valid"),
    collab("followup_task", { target: "nobody", message: "task" }),
  );
  expect(taken).toMatch(/twin/);
  expect(malformed).toBeTruthy();
  expect(unknown).toMatch(/nobody/);
  expect(client.items("subAgentActivity").map(({ kind, agentPath }) => [kind, agentPath])).toEqual([
    ["started", "/root/twin"],
  ]);
});

test("a subagent can spawn its own, and ancestorThreadId lists all descendants", async () => {
  const { client, model } = await openScenario({ script: replies([spawn("leaf")]) });
  const root = await client.start();
  await perform(client, model, root, spawn("branch"));
  const [branch, leaf] = [await agentAt(client, "/root/branch"), await agentAt(client, "/root/branch/leaf")];
  for (const id of [branch, leaf]) await client.waitFor("turn/completed", ({ threadId }) => threadId === id);
  const { thread } = await client.call("thread/read", { threadId: leaf });
  expect([thread.parentThreadId, thread.source.subAgent.thread_spawn.depth]).toEqual([branch, 2]);
  expect(await listed(client, { parentThreadId: root })).toEqual([branch]);
  expect((await listed(client, { ancestorThreadId: root })).sort()).toEqual([branch, leaf].sort());
});

test("after a restart followup_task reloads a subagent by name, with its history", async () => {
  const { client, model, site, restart } = await openScenario({ script: answers });
  const root = await client.start();
  await perform(client, model, root, spawn("scout", { message: "FIRST_TASK" }));
  const child = await agentAt(client, "/root/scout");
  await reported(client, child);

  const next = await restart();
  await next.call("thread/resume", { threadId: root });
  expect(await listed(next, { parentThreadId: root })).toEqual([child]);
  await perform(next, model, root, collab("followup_task", { target: "scout", message: "SECOND_TASK" }));
  await reported(next, child);
  for (const marker of ["FIRST_TASK", "CHILD_ANSWER", "SECOND_TASK"])
    expect(holds(site.requestsOf(child).at(-1), marker), marker).toBe(true);
});
