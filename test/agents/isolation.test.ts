import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { say, startModel } from "../../src/testing/index.ts";
import { agentSite, collab, endOf, shell, spawnFrom, treeOf } from "../support/agents.ts";
import { holds } from "../support/site.ts";

const WORKSPACE = { sandbox: "workspace-write", approvalPolicy: "never" };

test("a child can have a narrower sandbox or folder than its parent, never a wider", async () => {
  const site = await agentSite({
    "/root/reader": [shell("touch read")],
    "/root/boxed": [shell("touch inside ../beside")],
  });
  mkdirSync(join(site.cwd, "sub"));
  const client = await site.launch();
  const root = await client.start(WORKSPACE);
  await expect(spawnFrom(client, root, "wide", { sandbox: "danger-full-access" })).rejects.toThrow();
  await expect(spawnFrom(client, root, "wide", { cwd: site.root })).rejects.toThrow();
  await endOf(client, await spawnFrom(client, root, "reader", { sandbox: "read-only" }));
  await endOf(client, await spawnFrom(client, root, "boxed", { cwd: "sub" }));
  expect(["read", "sub/inside", "beside"].map((name) => existsSync(join(site.cwd, name)))).toEqual([
    false,
    true,
    false,
  ]);
  expect(Object.keys(await treeOf(client, root))).toEqual(["/root", "/root/reader", "/root/boxed"]);
});

test("a worktree child's changes come back as a branch, which outlives the child", async () => {
  const parts: Record<string, any[]> = { "/root": [collab("close_agent", { target: "a" })] };
  const site = await agentSite(parts);
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@example.com", ...args], {
      cwd: site.cwd,
      encoding: "utf8",
    });
  writeFileSync(join(site.cwd, "file"), "base\n");
  for (const step of [
    ["init", "-q"],
    ["add", "."],
    ["commit", "-qm", "base"],
  ])
    git(...step);
  parts["/root/a"] = [shell(`echo changed > file; touch ${site.cwd}/escaped`)];
  const client = await site.launch();
  const root = await client.start({ sandbox: "danger-full-access", approvalPolicy: "never" });
  await endOf(client, await spawnFrom(client, root, "a", { workspace: "worktree" }));
  await client.turn(root);

  const branch = /on the git branch ([^\s"]+)/.exec(JSON.stringify(site.asked("/root")[0].input))![1];
  expect([git("show", `${branch}:file`), git("status", "--porcelain")]).toEqual(["changed\n", ""]);
  expect(git("worktree", "list").trim().split("\n")).toHaveLength(1);
});

test("a role brings its own instructions, model and provider, and neither side sees the other's key", async () => {
  const other = await startModel(() => [say("from elsewhere")]);
  onTestFinished(() => other.close());
  const site = await agentSite(
    {},
    {
      provider: 'env_key = "PARENT_KEY"',
      tables: `[model_providers.other]\nname = "other"\nbase_url = "${other.url}"\nenv_key = "CHILD_KEY"
[heddle.agents.roles.critic]\ninstructions = "BE_CRITICAL"\nmodel = "small"\nmodel_provider = "other"`,
    },
  );
  const client = await site.launch({ env: { PARENT_KEY: "parent-secret", CHILD_KEY: "child-secret" } });
  const root = await client.start();
  await expect(spawnFrom(client, root, "a", { agent_type: "nobody" })).rejects.toThrow(/nobody.*critic/);
  await endOf(client, await spawnFrom(client, root, "a", { agent_type: "critic" }));
  await client.turn(root);
  const [[child], [parent]] = [other.requests, site.model.requests] as any;
  expect([child.model, holds(child, "BE_CRITICAL"), holds(parent, "from elsewhere")]).toEqual(["small", true, true]);
  expect([child.headers.authorization, parent.headers.authorization]).toEqual([
    "Bearer child-secret",
    "Bearer parent-secret",
  ]);
});

test("an output schema gets one repair request, and then the turn fails with the mismatch", async () => {
  const output_schema = { type: "object", properties: { bugs: { type: "number" } }, required: ["bugs"] };
  const site = await agentSite(
    { "/root/mended": [say("three"), say('{"bugs":3}')] },
    { others: () => [say('{"bugs":"many"}')] },
  );
  const client = await site.launch();
  const root = await client.start();
  expect((await endOf(client, await spawnFrom(client, root, "mended", { output_schema }))).items[0].text).toBe(
    '{"bugs":3}',
  );
  expect((await endOf(client, await spawnFrom(client, root, "stubborn", { output_schema }))).error.message).toMatch(
    /output schema.*bugs/,
  );
  expect((await client.turn(root, "go", { outputSchema: output_schema })).error.message).toMatch(/output schema.*bugs/);
  expect(["/root/stubborn", "/root"].map((path) => site.asked(path).length)).toEqual([2, 2]);
  await expect(spawnFrom(client, root, "odd", { output_schema: { type: "nonsense" } })).rejects.toMatchObject({
    code: "invalid_params",
  });
});
