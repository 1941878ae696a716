// What a client asks beside its turns: the server's set-up, MCP servers, and Heddle's own views of a thread.
import { expect, test } from "vitest";
import { pause, say } from "../../src/testing/index.ts";
import { endOf, spawnFrom } from "../support/agents.ts";
import { echo, gate } from "../support/site.ts";
import { openScenario, refused } from "./scenario.ts";
import { mcpTable } from "./scripts.ts";
import { listed, loaded, seed, UNKNOWN_ID } from "./threads.ts";

test("the config, account, models and permission profiles are read as they are", async () => {
  const { client } = await openScenario({ top: 'model_reasoning_effort = "low"' });
  const { config, layers } = await client.call("config/read", { includeLayers: true });
  expect(config).toMatchObject({ model: "scripted", model_reasoning_effort: "low" });
  expect(layers).toContainEqual(expect.objectContaining({ name: expect.objectContaining({ type: "user" }) }));
  expect(await client.call("configRequirements/read", null)).toMatchObject({ requirements: null });
  expect(await client.call("account/read")).toMatchObject({ account: null, requiresOpenaiAuth: false });
  expect((await client.call("model/list")).data).toMatchObject([{ id: "scripted", isDefault: true }]);
  const profiles = (await client.call("permissionProfile/list")).data.map(({ id, allowed }) => [id, allowed]);
  expect(Object.fromEntries(profiles)).toEqual({ ":read-only": true, ":workspace": true, ":danger-full-access": true });
});

test("a client lists MCP servers, the broken ones too, and calls a tool without the model", async () => {
  const { client, model } = await openScenario({ tables: `${mcpTable("good")}[mcp_servers.bad]\ncommand = "false"` });
  const rows = Object.fromEntries((await client.call("mcpServerStatus/list")).data.map((row) => [row.name, row]));
  expect(rows.good).toMatchObject({
    toolsError: null,
    serverInfo: { name: "fixture" },
    tools: { echo: { name: "echo" } },
  });
  expect(rows.bad).toMatchObject({ toolsError: expect.stringContaining("exited with code 1"), serverInfo: null });

  const asked = { threadId: await client.start(), server: "good", tool: "echo", arguments: { text: "hi" } };
  expect((await client.call("mcpServer/tool/call", asked)).content[0].text).toContain("echo=hi");
  await refused(client.call("mcpServer/tool/call", { ...asked, server: "absent" }), /absent/);
  expect(model.requests).toEqual([]);
});

test("project/import makes a project of existing threads, or nothing when one is unknown", async () => {
  const { client } = await openScenario();
  const [{ threadId }] = [await seed(client, ["a"]), await seed(client, ["b"])];
  const fields = { name: "Imported", roots: [], idempotencyKey: "key" };
  await expect(client.call("project/import", { ...fields, threads: [threadId, UNKNOWN_ID] })).rejects.toThrow(
    UNKNOWN_ID,
  );
  expect((await client.call("project/list")).data).toEqual([]);
  const { project } = await client.call("project/import", { ...fields, threads: [threadId] });
  expect(await listed(client, { projectId: project.id })).toEqual([threadId]);
  expect((await client.call("project/read", { projectId: project.id })).project.name).toBe("Imported");
});

test("heddle/tree/release lets a root unload, but not while a subagent works", async () => {
  const { opened, open } = gate();
  const { client } = await openScenario({
    top: "thread_unload_delay_secs = 0",
    script: () => [pause(opened), say("ok")],
  });
  const threadId = await client.start();
  const child = await spawnFrom(client, threadId, "child");
  expect(await client.call("heddle/tree/release", { threadId })).toEqual({ released: false });
  expect(await loaded(client)).toContain(threadId);
  open();
  await endOf(client, child);
  await expect.poll(() => client.call("heddle/tree/release", { threadId })).toEqual({ released: true });
  await client.waitFor("thread/closed", (closed) => closed.threadId === threadId);
});

test("heddle/inspect gives the charts and the manager's transitions, and attaches a client to a thread", async () => {
  const { client } = await openScenario({ script: echo });
  expect(Object.keys(await client.call("heddle/inspect/charts"))).toEqual(
    expect.arrayContaining(["session", "manager"]),
  );
  const threadId = await client.start();
  expect((await client.call("heddle/inspect/manager")).transitions[0]).toMatchObject({ event: "xstate.init" });
  await client.call("thread/unsubscribe", { threadId });
  await client.call("heddle/inspect/attach", { threadId });
  expect((await client.turn(threadId, "heard")).items[0].text).toBe("re:heard");
});
