import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { say } from "../../src/testing/index.ts";
import { endOf, outputsOf, pathOf, spawnFrom } from "../support/agents.ts";
import { holds } from "../support/site.ts";
import { commitAll, git, run, WRITABLE } from "../support/workspaces.ts";
import { openScenario } from "./scenario.ts";

async function childRunning(command: string) {
  const scenario = await openScenario({
    prepare: ({ cwd }) => commitAll(cwd, { file: "old\n" }),
    script: (request) => [pathOf(request) === "/root" || outputsOf(request).length > 0 ? say("ok") : run(command)],
  });
  const root = await scenario.client.start(WRITABLE);
  const child = await spawnFrom(scenario.client, root, "a", { workspace: "worktree" });
  return { ...scenario, root, child, branch: `heddle/a-${child.slice(-12)}` };
}

test.each([
  ["kill -9", true],
  ["a clean shutdown", false],
])("%s during a workspace's commit does not wedge the child", async (_, kill) => {
  const { client, site, restart, root, child, branch } = await childRunning(
    "for i in $(seq 3000); do echo $i > n$i; done",
  );
  await client.waitFor("item/completed", ({ threadId, item }) => threadId === child && item.type === "agentMessage");
  // Into the commit, which shows no sign of its own. The outcome must be the same wherever this lands.
  await sleep(100);
  const next = await restart({ kill });
  const { continued } = await next.call("heddle/tree/continue", { threadId: root });
  if (continued.includes(child)) expect((await endOf(next, child)).status).toBe("completed");
  expect(git(site.cwd, "ls-tree", branch).split("\n")).toHaveLength(3001);
});

test.each([
  ["git init -q app && echo code > app/main.js", "Its changes are on the git branch heddle/a-"],
  ["touch x && rm x", "It changed no files."],
])("after `%s`, the parent is told: %s", async (command, postscript) => {
  const { client, model, root, child } = await childRunning(command);
  await endOf(client, child);
  await client.turn(root);
  expect(holds(model.requests.at(-1), postscript)).toBe(true);
});
