// One long conversation that reaches every method of Codex's that Heddle serves, and every message that it sends.
import { execFileSync } from "node:child_process";
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, test } from "vitest";
import { methods } from "../../src/server/methods.ts";
import { call, pause, raw, say } from "../../src/testing/index.ts";
import { events, httpError } from "../model/harness.ts";
import { collab, pathOf, shell, spawn } from "../support/agents.ts";
import { input, TestClient } from "../support/client.ts";
import { forever } from "../support/site.ts";
import { EVERYTHING, TAP } from "./support/programs.ts";
import { faultsOf, methodsById } from "./support/schema.ts";
import { compatSite, expectConformance } from "./support/site.ts";

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
const TABLES = `
[mcp_servers.all]
command = ${JSON.stringify(process.execPath)}
args = [${JSON.stringify(EVERYTHING)}, "stdio"]
[mcp_servers.broken]
command = "false"
[[hooks.Stop]]
hooks = [{ type = "command", command = "echo '{\\"systemMessage\\": \\"noted\\"}'" }]
[[hooks.PreToolUse]]
hooks = [{ type = "command", command = "true" }]`;

const ANSWERS = {
  "item/tool/call": { success: true, contentItems: [{ type: "inputText", text: "found" }] },
  "mcpServer/elicitation/request": { action: "accept", content: {} },
};

const patch = (body: string) =>
  raw({
    type: "custom_tool_call",
    call_id: crypto.randomUUID(),
    name: "apply_patch",
    input: `*** Begin Patch\n${body}\n*** End Patch`,
  });

const thought = { type: "reasoning", id: "rs", summary: [{ type: "summary_text", text: "hm" }] };
const thinking = events(
  { type: "response.output_item.added", item: { ...thought, summary: [] } },
  { type: "response.reasoning_summary_part.added", item_id: "rs", summary_index: 0 },
  { type: "response.reasoning_summary_text.delta", item_id: "rs", summary_index: 0, delta: "hm" },
  { type: "response.reasoning_text.delta", item_id: "rs", content_index: 0, delta: "so" },
  { type: "response.output_item.done", item: thought },
  { type: "response.completed", response: { id: "resp" } },
);

async function openTour() {
  let replies: any[] = [];
  const site = await compatSite({
    top: "unheard_of = 1",
    provider: "request_max_retries = 0\nstream_max_retries = 1",
    tables: TABLES,
    script(request, res) {
      if (request.text?.format?.schema.properties.approved) return [say('{"reason":"No.","approved":false}')];
      const reply = (pathOf(request) === "/root" && replies.shift()) || say("do", "ne");
      return typeof reply === "function" ? reply(request, res) : [reply].flat();
    },
  });
  execFileSync("git", ["init", "-q"], site);
  writeFileSync(join(site.cwd, "dot.png"), PNG, "base64");
  mkdirSync(join(site.home, "skills/tidy"), { recursive: true });
  writeFileSync(join(site.home, "skills/tidy/SKILL.md"), "---\nname: tidy\ndescription: Tidy up.\n---\nTidy.");

  const server = site.start(TAP, ["app-server"]);
  const client = new TestClient((line) => server.stdin.write(line));
  createInterface({ input: server.stdout }).on("line", (line) => client.receive(line));
  client.onRequest = (method) => ANSWERS[method] ?? { decision: "accept" };
  await client.initialize();
  const [{ key, currentHash }] = (await client.call("hooks/list")).data[0].hooks.filter(
    ({ eventName }) => eventName === "stop",
  );
  appendFileSync(
    join(site.home, "config.toml"),
    `[hooks.state.${JSON.stringify(key)}]\ntrusted_hash = "${currentHash}"\n`,
  );

  /** Sets the root's next replies. After them it says "done". */
  const plan = (...next: unknown[]) => {
    replies = next;
  };
  const play = async (threadId: string, next: unknown[], params = {}, status = "completed") => {
    plan(...next);
    const turn = await client.turn(threadId, "go", params);
    expect(turn).toMatchObject({ status });
    return turn;
  };
  return { site, client, plan, play };
}

type Tour = Awaited<ReturnType<typeof openTour>>;

async function setUp({ client, site }: Tour) {
  await client.call("config/read", { includeLayers: true, cwd: site.cwd });
  const plain = ["configRequirements/read", "account/read", "model/list", "permissionProfile/list", "skills/list"];
  for (const method of [...plain, "mcpServerStatus/list", "config/mcpServer/reload"]) await client.call(method);
}

async function tools({ client, site, play }: Tour, threadId: string) {
  const parts = [
    ...input("look"),
    { type: "image", url: `data:image/png;base64,${PNG}` },
    { type: "localImage", path: join(site.cwd, "dot.png") },
    { type: "skill", name: "tidy", path: join(site.home, "skills/tidy/SKILL.md") },
    { type: "mention", name: "dot", path: "dot.png" },
  ];
  await play(threadId, [thinking], { input: parts, clientUserMessageId: "mine" });
  await play(threadId, [
    [shell("echo one"), shell("exit 3"), shell("cat dot.png | wc -c", { sandbox_permissions: "require_escalated" })],
    patch("*** Add File: a.txt\n+a\n*** Add File: b.txt\n+b"),
    patch("*** Update File: a.txt\n*** Move to: c.txt\n@@\n-a\n+c\n*** Delete File: b.txt"),
    [call("view_image", { path: "dot.png" }), call("update_plan", { plan: [{ step: "Go", status: "in_progress" }] })],
    [call("find", {}), call("echo", { message: "hi" }, "mcp__all"), call("get_tiny_image", {}, "mcp__all")],
    [call("toggle_simulated_logging", {}, "mcp__all"), call("get_sum", { a: "no" }, "mcp__all")],
  ]);
  await client.call("mcpServer/tool/call", { threadId, server: "all", tool: "echo", arguments: { message: "hi" } });

  await play(threadId, [shell("cat", { tty: true, yield_time_ms: 250 })]);
  const [{ processId }] = (await client.call("thread/backgroundTerminals/list", { threadId })).data;
  await play(threadId, [call("write_stdin", { session_id: Number(processId), chars: "hi\n", yield_time_ms: 250 })]);
  await client.call("thread/backgroundTerminals/terminate", { threadId, processId });
  await client.call("thread/backgroundTerminals/clean", { threadId });

  await client.call("thread/settings/update", { threadId, approvalsReviewer: "auto_review", effort: "high" });
  await play(threadId, [shell("true", { sandbox_permissions: "require_escalated" })]);
}

async function commands({ client }: Tour) {
  const processId = "typed";
  const ended = client.call("command/exec", { command: ["sh", "-c", "echo ready; cat"], processId, tty: true });
  await client.waitFor("command/exec/outputDelta");
  await client.call("command/exec/resize", { processId, size: { rows: 30, cols: 100 } });
  await client.call("command/exec/write", { processId, deltaBase64: btoa("hi\n") });
  await client.call("command/exec/terminate", { processId });
  await ended;
}

async function subagents({ play }: Tour, threadId: string) {
  const target = "a";
  await play(threadId, [
    spawn(target),
    collab("wait_agent"),
    [collab("send_message", { target, message: "note" }), collab("followup_task", { target, message: "more" })],
    collab("wait_agent"),
    [collab("list_agents"), collab("interrupt_agent", { target })],
    collab("close_agent", { target }),
  ]);
}

async function failures({ client, plan, play }: Tour, threadId: string) {
  const statuses = {
    400: "context_length_exceeded",
    401: "bad_key",
    429: "insufficient_quota",
    500: "oops",
    503: "down",
  };
  for (const [status, code] of [...Object.entries(statuses), ["429", "slow_down"]]) {
    // In a thread of its own, since the turn after an overflow begins by compacting.
    await play(
      await client.start({ ephemeral: true }),
      Array(2).fill(httpError(Number(status), { code, message: code })),
      {},
      "failed",
    );
  }
  await play(threadId, [], { outputSchema: { type: "object", properties: {} } }, "failed");

  plan([say("partial"), pause(forever)]);
  const turnId = await client.begin(threadId);
  await client.waitFor("item/agentMessage/delta", ({ delta }) => delta === "partial");
  await client.call("thread/resume", { threadId });
  await client.call("turn/steer", { threadId, input: input("also"), expectedTurnId: turnId });
  await client.call("turn/interrupt", { threadId, turnId });
  await client.ended(turnId);

  for (const method of ["no/such", "thread/read", "initialize"]) await expect(client.call(method)).rejects.toThrow();
}

async function history({ client, play }: Tour, threadId: string) {
  await client.call("thread/compact/start", { threadId });
  const compaction = await client.waitFor("item/completed", ({ item }) => item.type === "contextCompaction");
  await client.ended(compaction.turnId);
  const note = { type: "message", role: "user", content: [{ type: "input_text", text: "note" }] };
  await client.call("thread/inject_items", { threadId, items: [note] });
  await client.call("thread/name/set", { threadId, name: "The tour" });
  await client.call("thread/metadata/update", { threadId, gitInfo: { branch: "tour" } });
  await client.call("thread/read", { threadId, includeTurns: true });
  for (const itemsView of ["notLoaded", "summary", "full"])
    await client.call("thread/turns/list", { threadId, itemsView });
  await client.call("thread/items/list", { threadId, limit: 100 });
  await client.call("thread/list", { sourceKinds: ["vscode", "subAgent"] });
  await client.call("thread/search", { searchTerm: "look" });
  await client.call("thread/loaded/list");

  const fork = { threadId: (await client.call("thread/fork", { threadId })).thread.id };
  const { id: beforeTurnId } = await play(fork.threadId, []);
  await client.call("thread/revert", { ...fork, beforeTurnId });
  await client.call("thread/archive", fork);
  await client.call("thread/unarchive", fork);
  await client.call("thread/resume", { ...fork, excludeTurns: true, initialTurnsPage: { limit: 2 } });
  await client.call("thread/delete", fork);
}

async function projects({ client, site }: Tour, threadId: string) {
  const fields = (name: string) => ({ name, idempotencyKey: name, roots: [{ path: site.cwd }] });
  await client.call("project/create", fields("one"));
  const projectId = (await client.call("project/import", { ...fields("two"), threads: [threadId] })).project.id;
  await client.call("project/update", { projectId, name: "three" });
  for (const verb of ["read", "list", "move", "delete"]) await client.call(`project/${verb}`, { projectId });
}

const NOTIFICATIONS = `command/exec/outputDelta configWarning deprecationNotice error guardianWarning hook/completed hook/started
  item/agentMessage/delta item/commandExecution/outputDelta item/commandExecution/terminalInteraction item/completed
  item/reasoning/summaryPartAdded item/reasoning/summaryTextDelta item/reasoning/textDelta item/started
  mcpServer/startupStatus/updated project/changed rawResponse/completed rawResponseItem/completed serverRequest/resolved
  thread/archived thread/closed thread/deleted thread/goal/cleared thread/name/updated thread/project/updated
  thread/reverted thread/settings/updated thread/started thread/status/changed thread/tokenUsage/updated
  thread/unarchived turn/completed turn/diff/updated turn/plan/updated turn/started warning`;
const REQUESTS = `item/commandExecution/requestApproval item/fileChange/requestApproval item/tool/call
  mcpServer/elicitation/request`;
const ITEMS = `agentMessage collabAgentToolCall commandExecution contextCompaction dynamicToolCall fileChange imageView
  mcpToolCall reasoning subAgentActivity userMessage`;

const setOf = (words: string) => new Set(words.split(/\s+/));

test("every reply, notification and request of the server fits Codex's schema", async () => {
  const tour = await openTour();
  const { client, site } = tour;
  const threadId = await client.start({
    approvalPolicy: "on-request",
    sandbox: "read-only",
    historyMode: "paginated",
    serviceTier: "unheard-of",
    experimentalRawEvents: true,
    dynamicTools: [{ type: "function", name: "find", description: "Find.", inputSchema: { type: "object" } }],
  });
  for (const part of [setUp, tools, commands, subagents, failures, history, projects]) await part(tour, threadId);
  await client.call("thread/unsubscribe", { threadId });

  const [traffic] = site.traffic();
  expectConformance([traffic!]);
  const asked = methodsById(traffic!);
  const answered = traffic!.heard.flatMap(({ id, result }) => (result ? [asked.get(id)] : []));
  expect(new Set(answered)).toEqual(new Set(Object.keys(methods).filter((name) => !name.startsWith("heddle/"))));
  expect(new Set(traffic!.heard.flatMap(({ method }) => method ?? []))).toEqual(setOf(`${NOTIFICATIONS} ${REQUESTS}`));
  expect(new Set(client.seen("item/completed").map(({ item }) => item.type))).toEqual(setOf(ITEMS));
});

test.each([
  ["a missing field", { method: "thread/closed", params: {} }],
  ["a wrong type", { id: 1, result: { data: [7], nextCursor: null } }],
  ["an unknown method", { method: "thread/invented", params: {} }],
])("the judge finds %s", (_, message) => {
  expect(faultsOf({ sent: [{ id: 1, method: "thread/loaded/list" }], heard: [message] })).toHaveLength(1);
});
