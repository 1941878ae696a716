import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { call, raw, say, textsOf } from "../../src/testing/index.ts";
import { agentSite, collab, shell, spawn } from "../support/agents.ts";
import { PIXEL } from "../support/images.ts";
import { processesIn } from "../support/processes.ts";
import { holds, lastUserText, makeSite } from "../support/site.ts";
import { exec, heddle } from "./support.ts";

const plan = (status: string) => call("update_plan", { plan: [{ step: "Look", status }] });
const patch = raw({
  type: "custom_tool_call",
  call_id: "patch",
  name: "apply_patch",
  input: "*** Begin Patch\n*** Add File: new.txt\n+new\n*** End Patch",
});
const outline = (events) => events.map(({ type, item }) => [type, item?.id, item?.type, item?.status].join(" ").trim());

test("progress goes to stderr, the last message alone to stdout, and no escape reaches either", async () => {
  const hostile = say("done \x1b", "]0;title\x07\x9b2J");
  const site = await agentSite({ "/root": [[say("Looking."), shell("printf '\\033[31mred\\n'; exit 3")], hostile] });
  const { code, stdout, stderr } = await exec(site, ["-o", "last.txt", "go"]);

  expect([code, stdout]).toEqual([0, "done ␛]0;title␇\ufffd2J\n"]);
  expect(stderr).toMatch(/^thread .*\nLooking\.\n\$ printf .*\nred\nexit code 3\ndone ␛.*\n\d+ tokens\n$/);
  expect(readFileSync(join(site.cwd, "last.txt"), "utf8")).toBe(hostile.pieces.join(""));
});

test("--json gives the SDK's events, and none of a subagent's", async () => {
  const site = await agentSite({
    "/root": [
      plan("pending"),
      shell("echo hi"),
      patch,
      spawn("a"),
      collab("wait_agent"),
      plan("completed"),
      say("a\u2028b"),
    ],
  });
  const result = await exec(site, ["--experimental-json", "-s", "workspace-write"], { stdin: "go" });
  const events = result.json();

  expect(outline(events)).toEqual([
    "thread.started",
    "turn.started",
    "item.started item_0 todo_list",
    "item.started item_1 command_execution in_progress",
    "item.completed item_1 command_execution completed",
    "item.started item_2 file_change in_progress",
    "item.completed item_2 file_change completed",
    "item.started item_3 collab_tool_call in_progress",
    "item.completed item_3 collab_tool_call completed",
    "item.updated item_0 todo_list",
    "item.completed item_4 agent_message",
    "item.completed item_0 todo_list",
    "turn.completed",
  ]);
  expect(events[4].item).toMatchObject({ aggregated_output: "hi\n", exit_code: 0 });
  expect(events[6].item.changes).toEqual([{ path: join(site.cwd, "new.txt"), kind: "add" }]);
  expect(events[10].item.text).toBe("a\u2028b");
  expect(result.stdout).not.toContain("\u2028");
});

test("a resume keeps the thread's settings unless flags say otherwise, and counts the whole thread's tokens", async () => {
  const site = await makeSite();
  const first = (await exec(site, ["--json", "-m", "chosen", "-c", "model_reasoning_effort=low", "one"])).json();
  const id = first[0].thread_id;
  const second = (await exec(site, ["--json", "resume", id], { stdin: "two", cwd: site.root })).json();
  const third = await exec(site, ["-c", 'model_reasoning_effort="high"', "resume", "--last", "three"]);
  await exec(site, ["--ephemeral", "resume", id, "unsaved"]);

  expect(second[0]).toEqual(first[0]);
  expect(second.at(-1).usage.output_tokens).toBe(2 * first.at(-1).usage.output_tokens);
  expect(third.stdout).toBe("re:three\n");
  expect(site.requestsOf(id).map(({ model, reasoning }) => `${model} ${reasoning.effort}`)).toEqual([
    "chosen low",
    "chosen low",
    "chosen high",
  ]);
  expect(textsOf(site.model.requests.at(-1)!, "user").slice(-4)).toEqual(["one", "two", "three", "unsaved"]);
  const client = await site.launch();
  expect(await client.turns(id)).toHaveLength(3);
  expect((await client.call("thread/read", { threadId: id })).thread).toMatchObject({ source: "exec", cwd: site.cwd });
});

test("piped input, an image, an output schema and a second folder all reach the turn", async () => {
  const site = await agentSite({ "/root": [shell("touch ../extra/made"), say('{"ok":true}')] });
  const schema = { type: "object", properties: { ok: { type: "boolean" } } };
  mkdirSync(join(site.root, "extra"));
  writeFileSync(join(site.root, "schema.json"), `\uFEFF${JSON.stringify(schema)}\r\n`);
  writeFileSync(join(site.root, "a.png"), PIXEL);
  const flags = "-C work -s workspace-write --add-dir extra -i a.png --output-schema schema.json".split(" ");
  const { stdout } = await exec(site, [...flags, "Sum up"], { stdin: "\uFEFFpiped\n", cwd: site.root });

  const request = site.model.requests[0]!;
  expect(stdout).toBe('{"ok":true}\n');
  expect(lastUserText(request)).toContain("Sum up\n\n<stdin>\npiped\n</stdin>");
  expect(JSON.stringify(request.input)).toContain("data:image/png;base64,");
  expect(request.text?.format?.schema).toEqual(schema);
  expect(existsSync(join(site.root, "extra/made"))).toBe(true);
});

test("what needs approval is refused, and the turn goes on", async () => {
  const site = await agentSite({ "/root": [shell("touch made", { sandbox_permissions: "require_escalated" })] });
  const result = await exec(site, ["--json", "go"]);
  expect(outline(result.json())).toContain("item.completed item_0 command_execution failed");
  expect([result.code, existsSync(join(site.cwd, "made"))]).toEqual([0, false]);
});

test("with --approve-for-me a reviewing model decides, and the workspace is writable", async () => {
  const escalated = (cmd: string) => shell(cmd, { sandbox_permissions: "require_escalated" });
  const calls = [[shell("touch inside"), escalated("touch ../allowed"), escalated("touch ../denied")]];
  const site = await makeSite({
    script: (request) =>
      request.text?.format
        ? [say(JSON.stringify({ reason: "Judged.", approved: holds(request, "allowed") }))]
        : (calls.shift() ?? [say("done")]),
  });
  expect((await exec(site, ["--approve-for-me", "go"])).code).toBe(0);
  const made = ["inside", "../allowed", "../denied"].filter((path) => existsSync(join(site.cwd, path)));
  expect(made).toEqual(["inside", "../allowed"]);
});

test("--local-provider chooses among the local providers", async () => {
  const site = await makeSite();
  const local = [
    "-c",
    `model_providers.lmstudio.base_url="${site.model.url}"`,
    "--oss",
    "--local-provider",
    "lmstudio",
  ];
  expect((await exec(site, [...local, "hi"])).code).toBe(0);
  expect(site.model.requests[0]).toHaveProperty("messages");
});

test("a key that the provider quotes back reaches no output and no file of the home", async () => {
  const site = await makeSite({
    provider: 'env_key = "MY_KEY"\nstream_max_retries = 0',
    script: ({ headers }, res) => void res.writeHead(401).end(`refused ${headers.authorization}`),
  });
  const { stdout, stderr } = await exec(site, ["go"], { env: { MY_KEY: "not-a-real-key" } });
  expect(stderr).toContain("refused Bearer [redacted]");
  const files = readdirSync(site.home).filter((name) => name.startsWith("heddle.db"));
  const stored = files.map((name) => readFileSync(join(site.home, name), "latin1")).join("");
  expect(stored).toContain("[redacted]");
  expect((stdout + stderr + stored).includes("not-a-real-key")).toBe(false);
});

test("a failed turn reports each retry, and exits with 1", async () => {
  const site = await makeSite({
    script: (_request, res) => void res.writeHead(500).end("broken"),
    provider: "request_max_retries = 0\nstream_max_retries = 1",
  });
  const [json, plain] = await Promise.all([exec(site, ["--json", "go"]), exec(site, ["go"])]);
  expect(outline(json.json())).toEqual(["thread.started", "turn.started", "error", "error", "turn.failed"]);
  expect([json.code, plain.code, plain.stdout]).toEqual([1, 1, ""]);
  expect(plain.stderr).toContain(`error: ${json.json().at(-1).error.message}`);
});

test("a signal ends the running command and leaves an interrupted turn, with no closing event", async () => {
  const site = await agentSite({ "/root": [shell("touch begun; sleep 600", { yield_time_ms: 30_000 })] });
  const running = exec(site, ["--json", "-s", "workspace-write", "go"]);
  await expect.poll(() => existsSync(join(site.cwd, "begun")), { timeout: 30_000 }).toBe(true);
  running.child.kill("SIGTERM");
  const { code, json } = await running;

  expect([code, json().at(-1).type]).toEqual([1, "item.started"]);
  await expect.poll(() => processesIn(site.cwd)).toEqual([]);
  expect(await (await site.launch()).turns(json()[0].thread_id)).toMatchObject([{ status: "interrupted" }]);
});

test("a folder outside git is refused, and writing in a repository does not make it trusted", async () => {
  const site = await makeSite();
  expect(await heddle(site, ["exec", "go"])).toMatchObject({ code: 1, stderr: expect.stringContaining("--skip-git") });
  execFileSync("git", ["init", "-q"], { cwd: site.cwd });
  expect((await heddle(site, ["exec", "-s", "workspace-write", "go"])).code).toBe(0);
  expect(readFileSync(join(site.home, "config.toml"), "utf8")).not.toContain("trust");
});

test.each([
  [["--nonesuch"], "", 2, "unknown option"],
  [["-s", "wide", "go"], "", 2, "Allowed choices"],
  [[], " \n", 1, "There is no prompt"],
  [[], Buffer.from([0xff, 0xfe, 0x68, 0]), 1, "not UTF-8"],
  [[], Buffer.alloc(5 << 20, "x"), 1, "over 4 MB"],
  [["-C", "missing", "go"], "", 1, "no folder at missing"],
  [["--output-schema", "missing", "go"], "", 1, "Cannot read the output schema"],
  [["resume"], "go", 1, "id or --last"],
  [["resume", "--last", "go"], "", 1, "no thread to resume"],
  [["resume", "nameless", "go"], "", 1, "No thread has the id or name"],
  [["resume", "00000000-0000-7000-8000-000000000000", "go"], "", 1, "no rollout found for thread id"],
])("bad input to exec %j is refused with its cause (%#)", async (args, stdin, code, cause) => {
  const site = await makeSite();
  expect(await exec(site, args, { stdin })).toMatchObject({ code, stdout: "", stderr: expect.stringContaining(cause) });
  expect(site.model.requests).toEqual([]);
});
