import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { toolHookFields } from "../../src/extensions/hooks/tool-hook-fields.ts";
import { call } from "../../src/testing/index.ts";
import { agentSite, outputsOf } from "../support/agents.ts";

const LISTINGS = [
  call("list_agents", {}, "agents"),
  call("list_agents", {}, "collaboration"),
  call("collaboration__list_agents", {}),
];

test("the subagent tools are offered as `agents`, answer to Codex's name too, and are exported under that", async () => {
  const site = await agentSite({ "/root": [LISTINGS] });
  const client = await site.launch();
  const threadId = await client.start();
  await client.turn(threadId);
  const [first, second] = site.asked("/root");
  expect(first.tools.filter(({ type }) => type === "namespace").map(({ name }) => name)).toEqual(["agents"]);
  expect(outputsOf(second).map((output) => JSON.parse(output).agents.length)).toEqual([1, 1, 1]);

  const { thread } = await client.call("thread/read", { threadId });
  await client.call("heddle/thread/export", { threadId });
  const lines = readFileSync(thread.path, "utf8").trim().split("\n");
  const calls = lines.map((line) => JSON.parse(line).payload).filter(({ type }) => type === "function_call");
  expect(calls.map(({ namespace }) => namespace)).toEqual(["collaboration", "collaboration", undefined]);
});

test.each(["agents", "collaboration"])("a client's tools cannot take the namespace %s", async (name) => {
  const client = await (await agentSite({})).launch();
  const tools = [{ name: "mine", description: "", inputSchema: { type: "object" } }];
  const dynamicTools = [{ type: "namespace", name, description: "", tools }];
  await expect(client.start({ dynamicTools })).rejects.toThrow(/reserved/);
});

test("a hook knows a tool by one name, however it is called", () => {
  const nameOf = ({ item }) => toolHookFields(item).tool_name;
  expect(LISTINGS.map(nameOf)).toEqual(["list_agents", "list_agents", "list_agents"]);
  expect(nameOf(call("exec_command", { cmd: "ls" }, "functions"))).toBe("Bash");
});

test("the model is told which shell runs its commands", async () => {
  const site = await agentSite({});
  const client = await site.launch({ env: { SHELL: "/bin/dash" } });
  await client.turn(await client.start());
  expect(JSON.stringify(site.asked("/root")[0].input)).toContain("shell: dash");
});
