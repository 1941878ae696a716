import { appendFileSync, existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { call, pause, say } from "../../src/testing/index.ts";
import { agentSite, outputsOf, shell } from "../support/agents.ts";
import { barriers } from "../support/barriers.ts";
import { processesIn } from "../support/processes.ts";
import { forever, gate, holds } from "../support/site.ts";

const dynamicTools = [{ type: "function", name: "lookup", description: "", inputSchema: {} }];
const found = (text: string) => ({ success: true, contentItems: [{ type: "inputText", text }] });
const escalated = (cmd: string) => shell(cmd, { sandbox_permissions: "require_escalated", justification: "why" });

test.each(["interrupt", "crash", "fork"])(
  "after %s, a finished call keeps its output and an open one gets one",
  async (how) => {
    const site = await agentSite({
      "/root": [[call("lookup", { slow: true }), call("lookup", {}), say("meanwhile"), pause(forever)]],
    });
    let client = await site.launch();
    client.onRequest = (_, params: any) => (params.arguments.slow ? forever : found("FOUND"));
    let threadId = await client.start({ dynamicTools });
    const turnId = await client.begin(threadId);
    await client.waitFor("item/completed", ({ item }) => item.type === "dynamicToolCall");
    if (how === "interrupt") await client.call("turn/interrupt", { threadId, turnId });
    else if (how === "fork") threadId = (await client.call("thread/fork", { threadId })).thread.id;
    else {
      await client.kill();
      client = await site.launch();
      await client.call("thread/resume", { threadId });
    }
    await client.turn(threadId);
    expect(outputsOf(site.model.requests.at(-1))).toEqual([expect.stringMatching(/^aborted/), "FOUND"]);
  },
);

test("a call that finishes while its reply still streams gives the same request live and after a restart", async () => {
  const finished = gate();
  const site = await agentSite({
    "/root": [[call("lookup", {}), pause(finished.opened), say("more"), call("lookup", {})]],
  });
  const first = await site.launch();
  first.onRequest = () => found("FOUND");
  void first.waitFor("item/completed", ({ item }) => item.type === "dynamicToolCall").then(finished.open);
  const threadId = await first.start({ dynamicTools });
  await first.turn(threadId);
  const live = site.model.requests[1]!.input;
  expect(live.slice(-5).map(({ type }) => type)).toEqual([
    "function_call",
    "message",
    "function_call",
    "function_call_output",
    "function_call_output",
  ]);
  await first.kill();
  const second = await site.launch();
  await second.call("thread/resume", { threadId });
  await second.turn(threadId);
  expect(site.model.requests[2]!.input.slice(0, live.length)).toEqual(live);
});

test("an interrupt resolves an open approval, and the command never runs", async () => {
  const site = await agentSite({ "/root": [escalated("touch made")] });
  const client = await site.launch();
  const answer = gate<object>();
  client.onRequest = () => answer.opened;
  const threadId = await client.start();
  const turnId = await client.begin(threadId);
  await client.waitFor("item/commandExecution/requestApproval");
  await client.call("turn/interrupt", { threadId, turnId });
  await client.waitFor("serverRequest/resolved");
  answer.open({ decision: "accept" });
  await client.turn(threadId);
  expect(existsSync(join(site.cwd, "made"))).toBe(false);
});

test.each([
  ["approves", () => [say('{"reason":"harmless","approved":true}')], true],
  ["declines", () => [say('{"reason":"risky","approved":false}')], false],
  ["rambles", () => [say("yes, approved")], false],
  ["fails", (_, res) => void res.writeHead(400).end(), false],
])("when the automatic reviewer %s, no client is asked or sees it", async (_, verdict, runs) => {
  const isReview = (request) => request.text?.format !== undefined;
  const site = await agentSite(
    { "/root": [escalated("touch made")] },
    { others: (request, res) => (isReview(request) ? verdict(request, res) : [say("done")]) },
  );
  writeFileSync(join(site.cwd, "AGENTS.md"), "PROJECT_RULES");
  const client = await site.launch();
  const threadId = await client.start({ approvalsReviewer: "auto_review" });
  expect((await client.turn(threadId, "USER_WISH")).status).toBe("completed");
  expect(existsSync(join(site.cwd, "made"))).toBe(runs);
  const review = site.model.requests.find(isReview)!;
  expect([
    review.tools ?? [],
    holds(review, "touch made"),
    holds(review, "USER_WISH"),
    holds(review, "PROJECT_RULES"),
  ]).toEqual([[], true, true, false]);
  expect(
    client.log.filter(
      ({ method, id, params }) => method && (id !== undefined || (params.threadId ?? threadId) !== threadId),
    ),
  ).toEqual([]);
});

describe("no command outlives", () => {
  const daemon = "(setsid sleep 601 &); sleep 602";
  async function withCommand(start) {
    const site = await agentSite(
      { "/root": [shell(daemon, { yield_time_ms: 250 })] },
      { tables: "[heddle]\nhistory_memory_mb = 1\nmax_workers = 1" },
    );
    const worker = barriers(site.home);
    const client = await start(site, worker);
    const threadId = await client.start({ sandbox: "danger-full-access", approvalPolicy: "never" });
    await client.turn(threadId);
    const sleepers = () => processesIn(site.cwd).filter((command) => command.startsWith("sleep 60")).length;
    await expect.poll(sleepers, { timeout: 20_000 }).toBe(2);
    return { client, worker, threadId, sleepers, gone: () => expect.poll(sleepers, { timeout: 20_000 }).toBe(0) };
  }

  test("its thread's unloading, though it outlives hibernation", async () => {
    const { client, threadId, sleepers, gone } = await withCommand((site) => site.launch());
    await client.turn(await client.start(), "x".repeat(1_048_000));
    expect([(await client.call("heddle/tree/read", { threadId })).agents[0].state, sleepers()]).toEqual([
      "Registered.Hibernated",
      2,
    ]);
    await client.call("thread/archive", { threadId });
    await gone();
  });

  test("kill -9 of the server", async () => {
    const { client, gone } = await withCommand((site) => site.launch());
    await client.kill();
    await gone();
  });

  test("the death of its worker", async () => {
    const { worker, threadId, gone } = await withCommand((site, { workerFiles }) =>
      site.embed({ workerFiles }).connect(),
    );
    worker.inflict(threadId, "exit");
    await gone();
  });
});

test("hooks add context at the start and at a prompt, block a prompt, and keep a turn going", async () => {
  const hook = (event, command) =>
    `[[hooks.${event}]]\n[[hooks.${event}.hooks]]\ntype = "command"\ncommand = ${JSON.stringify(command)}\n`;
  const tables =
    hook("SessionStart", "echo FROM_START") +
    hook("UserPromptSubmit", "grep -q SECRET && { echo no >&2; exit 2; }; echo FROM_PROMPT") +
    hook("Stop", "[ -e stopped ] && exit 0; touch stopped; echo KEEP_GOING >&2; exit 2");
  const site = await agentSite({}, { tables });
  const client = await site.launch();
  for (const { key, currentHash } of (await client.call("hooks/list")).data[0].hooks) {
    appendFileSync(
      join(site.home, "config.toml"),
      `[hooks.state.${JSON.stringify(key)}]\ntrusted_hash = "${currentHash}"\n`,
    );
  }
  const threadId = await client.start();
  await client.turn(threadId, "one");
  await client.turn(threadId, "SECRET");
  await client.turn(threadId, "two");
  expect(site.model.requests).toHaveLength(3);
  const marks = JSON.stringify(site.model.requests[2]!.input).match(/FROM_START|FROM_PROMPT|KEEP_GOING|SECRET/g);
  expect(marks).toEqual(["FROM_START", "FROM_PROMPT", "KEEP_GOING", "FROM_PROMPT"]);
});

test("of very many calls in one reply, 256 run at once, and all get their outputs in order", async () => {
  const numbers = Array.from({ length: 700 }, (_, index) => String(index));
  const site = await agentSite({ "/root": [[...numbers.map((n) => call("lookup", { n })), say("sent")]] });
  const [client, mayAnswer] = [await site.launch(), gate()];
  client.onRequest = (_, params: any) => mayAnswer.opened.then(() => found(params.arguments.n));
  const threadId = await client.start({ dynamicTools });
  const turnId = await client.begin(threadId);
  await client.waitFor("item/tool/call", (params) => params.arguments.n === "255");
  await client.waitFor("item/completed", ({ item }) => item.text === "sent");
  await client.call("heddle/tree/read", { threadId });
  expect(client.seen("item/tool/call")).toHaveLength(256);
  mayAnswer.open();
  expect((await client.ended(turnId)).status).toBe("completed");
  expect(outputsOf(site.model.requests.at(-1))).toEqual(numbers);
});
