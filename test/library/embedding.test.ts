import { chmodSync, existsSync, globSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import * as z from "zod";
import { agent, connect, openHeddle, type ToolContext, tool } from "../../src/index.ts";
import { call, say } from "../../src/testing/index.ts";
import { shell } from "../support/agents.ts";
import { gate, holds } from "../support/site.ts";
import { instructionsOf, localSite, makeRepository, opening, relay, taskOf } from "./support.ts";

const plain = agent({ instructions: "plain" });
const toolsOf = (request) => (request.tools ?? []).map(({ name }) => name);
const doing = (run, more = {}) =>
  tool({ description: "", input: z.object({ n: z.number().default(0) }), run, ...more });

test("an agent has a shell and files only when it, its run or its job names a sandbox, cwd or workspace", async () => {
  const { heddle, cwd, model } = await localSite({ script: (request) => relay(request, shell("cat secret")) });
  writeFileSync(join(cwd, "secret"), "the-key");
  writeFileSync(join(cwd, "AGENTS.md"), "project-notes");
  const bare = heddle.start(plain, "a");
  expect(await bare.result()).toMatch(/no environment/);
  expect(toolsOf(model.requests[0])).toEqual(["update_plan", "agents"]);
  expect([cwd, "project-notes"].filter((text) => holds(model.requests[0], text))).toEqual([]);
  expect(await (await heddle.job("bare")).spawn(plain, "a").result()).toMatch(/no environment/);
  const runs = [
    heddle.start(plain, "a", { cwd }),
    heddle.start(agent({ instructions: "", sandbox: "read-only" }), "a"),
    heddle.resume(plain, (await bare.thread()).id, "a", { sandbox: "read-only" }),
    (await heddle.job("named", { cwd })).spawn(plain, "a"),
  ];
  for (const run of runs) expect(await run.result()).toContain("the-key");
});

test("a tool's subagent has files by what it names itself, not by what its parent has", async () => {
  const { heddle, cwd } = await localSite({
    script: (request) => relay(request, instructionsOf(request) === "lead" ? call("work", {}) : shell("cat secret")),
  });
  writeFileSync(join(cwd, "secret"), "the-key");
  const leadOf = (options) =>
    agent({ instructions: "lead", tools: { work: doing((_, { spawn }) => spawn(plain, "a", options).result()) } });
  expect(await heddle.start(leadOf({}), "go", { cwd }).result()).toMatch(/no environment/);
  expect(await heddle.start(leadOf({ sandbox: "read-only" }), "go").result()).toContain("the-key");
});

test("a job's agent may write only if it or the job says so", async () => {
  const { heddle, cwd } = await localSite({ script: (request) => relay(request, shell(`touch ${taskOf(request)}`)) });
  const job = await heddle.job("j", { cwd });
  await Promise.all([
    job.spawn(plain, "usual").result(),
    job.spawn(plain, "named", { sandbox: "workspace-write" }).result(),
  ]);
  expect(["usual", "named"].filter((name) => existsSync(join(cwd, name)))).toEqual(["named"]);
});

test("a job's agents keep the paths that the user's permission profile denies", async () => {
  const { heddle, cwd } = await localSite({ script: (request) => relay(request, shell("cat secret open")) });
  for (const name of ["secret", "open"]) writeFileSync(join(cwd, name), `the-${name}`);
  const profile = { extends: ":read-only", filesystem: { [join(cwd, "secret")]: "deny" } };
  const job = await heddle.job("j", { cwd, config: { default_permissions: "mine", permissions: { mine: profile } } });
  expect((await job.spawn(plain, "a").result()).match(/the-\w+/g)).toEqual(["the-open"]);
});

test("a definition chooses its built-in tools and brings MCP servers, as a root and in a job", async () => {
  const { heddle, model } = await localSite({
    script: (request) => relay(request, shell("true"), call("list_agents", {}, "agents")),
  });
  const mcpServers = { own: { command: process.execPath, args: [resolve("test/conformance/mcp-server.mjs")] } };
  const narrow = agent({ instructions: "", sandbox: "read-only", builtInTools: ["view_image"], mcpServers });
  for (const begin of [() => heddle.start(narrow, "a"), async () => (await heddle.job("j")).spawn(narrow, "a")]) {
    expect(await (await begin()).result()).toMatch(/no tool named exec_command.*no tool named agents.list_agents/);
    expect(toolsOf(model.requests.at(-1))).toEqual(["view_image", "mcp__own"]);
  }
  await expect(heddle.start(agent({ instructions: "", builtInTools: ["exec_command"] }), "a").result()).rejects.toThrow(
    /must name a sandbox/,
  );
});

test("each run's context reaches its own tools, its subagents' and its follow-ups', and no model", async () => {
  const { heddle, model } = await localSite({ script: (request) => relay(request, call("work", {})) });
  const inner = agent({
    instructions: "",
    tools: { work: doing((_, { context }: ToolContext<{ user: string }>) => context.user.length) },
  });
  const outer = agent({ instructions: "", tools: { work: doing((_, { spawn }) => spawn(inner, "a").result()) } });
  const runs = ["xyzzy", "plugh!"].map((user) => heddle.start(outer, "go", { context: { user } }));
  expect(await Promise.all([...runs, runs[0]!.followUp("again")].map((run) => run.result()))).toEqual(["5", "6", "5"]);
  expect(model.requests.some((request) => holds(request, "xyzzy"))).toBe(false);
});

test("checks refuse an input before it is sent, a call before it runs, and an answer", async () => {
  const { heddle, model } = await localSite({
    script: (request) => relay(request, call("work", { n: 1 }), call("work", { n: 9 })),
  });
  const ran: number[] = [];
  const checked = agent({
    instructions: "",
    tools: { work: doing(({ n }) => ran.push(n)) },
    checkInput: (input) => input !== "bad",
    checkCall({ input }: any) {
      if (input.n > 5) throw new Error("too much");
    },
    checkOutput: (_, context) => context !== "strict",
  });
  const job = await heddle.job("j");
  for (const run of [heddle.start(checked, "bad"), job.spawn(checked, "bad")])
    await expect(run.result()).rejects.toMatchObject({ code: "check_failed" });
  expect(model.requests).toEqual([]);
  const run = heddle.start(checked, "good");
  expect([await run.result(), ran]).toEqual(["1|The tool failed: checkCall refused the call: too much", [1]]);
  await expect(run.followUp("bad").result()).rejects.toThrow(/checkInput/);
  await expect(run.steer("bad")).rejects.toThrow(/checkInput/);
  await expect(run.followUp("good", { context: "strict" }).result()).rejects.toThrow(/checkOutput/);
});

test("an unknown or malformed option throws and is named", async () => {
  const { heddle } = await localSite({ script: () => [say("ok")] });
  const [job, typo] = [await heddle.job("j"), { sandbx: "read-only" } as any];
  const calls = [
    () => agent({ instructions: "", ...typo }),
    () => doing(() => "", typo),
    () => heddle.start(plain, "a", typo),
    () => heddle.resume(plain, "id", "a", typo),
    () => heddle.fork(plain, "id", "a", typo),
    () => heddle.start(plain, "a").followUp("b", typo),
    () => heddle.job("k", typo),
    () => job.spawn(plain, "a", typo),
    () => openHeddle(typo),
    () => connect("unix:///nowhere", typo),
  ];
  for (const each of calls) await expect(async () => each()).rejects.toThrow(/has no option sandbx/);
  expect(() => job.spawn(plain, "a", { retries: -1 })).toThrow(/retries/);
});

test("the store and its siblings are private in a home that is not, also if they were made open before", async () => {
  const { heddle, home, open } = await localSite();
  const modes = () => globSync(join(home, "{heddle.db*,locks/*}")).map((path) => statSync(path).mode & 0o777);
  await heddle.start(plain, "a").result();
  expect(modes()).toEqual(Array(4).fill(0o600));
  await heddle.close();
  chmodSync(join(home, "heddle.db"), 0o644);
  await (await open()).start(plain, "a").result();
  expect(modes()).toEqual(Array(4).fill(0o600));
});

test("a tool that needs approval runs only once it has it, which another handle may give", async () => {
  const { heddle, open } = await localSite({
    script: (request) => relay(request, call("work", { n: Number(taskOf(request)) })),
  });
  const ran: number[] = [];
  const payer = agent({
    instructions: "",
    tools: { work: doing(({ n }) => ran.push(n), { needsApproval: ({ n }) => n > 5 }) },
  });
  await heddle.start(payer, "1").result();
  await heddle.start(payer, "6").result();
  const asked = gate();
  const run = (await heddle.job("j")).spawn(payer, "7", { approve: () => opening(asked, "defer") });
  await asked.opened;
  const other = await open();
  const pending = await other.pending();
  expect([pending, ran]).toMatchObject([[{ params: { tool: "work", arguments: { n: 7 } } }], [1]]);
  await other.answer(pending[0]!.id, "accept");
  await run.result();
  expect([await other.pending(), ran]).toEqual([[], [1, 7]]);
});

test("runs in workspaces are reviewed, merged, updated after a conflict and closed, and all that can be repeated", async () => {
  const { heddle, cwd, model } = await localSite({ script: (request) => relay(request, shell(taskOf(request))) });
  makeRepository(cwd, { file: "old\n" });
  const read = () => readFileSync(join(cwd, "file"), "utf8");
  const editor = agent({ instructions: "", sandbox: "workspace-write" });
  async function program() {
    const job = await heddle.job("j", { cwd });
    const [one, two] = ["one", "two"].map((word) =>
      job.spawn(editor, `echo ${word} > file`, { workspace: "worktree" }),
    );
    await Promise.all([one!.result(), two!.result()]);
    expect(await one!.diff()).toMatch(/-old\n\+one/);
    expect(await one!.merge()).toEqual({ conflicts: [] });
    const { conflicts } = await two!.merge();
    if (conflicts.length > 0) {
      await two!.update();
      await two!.followUp("echo both > file").result();
      expect(await two!.merge()).toEqual({ conflicts: [] });
    }
    await Promise.all([one!.close(), two!.close()]);
    return conflicts;
  }
  expect([await program(), read()]).toEqual([["file"], "both\n"]);
  const asked = model.requests.length;
  expect([await program(), read(), model.requests.length]).toEqual([[], "both\n", asked]);

  const root = heddle.start(editor, "cp made file", { cwd, workspace: "worktree", setup: "echo root > made" });
  await root.result();
  expect([read(), await root.merge(), read()]).toEqual(["both\n", { conflicts: [] }, "root\n"]);
  await root.close();
  expect(existsSync((await heddle.request("thread/read", { threadId: (await root.thread()).id })).thread.cwd)).toBe(
    false,
  );
});
