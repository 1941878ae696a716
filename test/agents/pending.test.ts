// Approvals outlive the process that asked, and can be answered from another.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { call, say, trailingOutputs } from "../../src/testing/index.ts";
import { exec, heddle } from "../cli/support.ts";
import { forever, lastUserText, makeSite } from "../support/site.ts";

const APPROVAL = "item/commandExecution/requestApproval";
const escalated = (cmd: string) =>
  call("exec_command", { cmd, login: false, sandbox_permissions: "require_escalated", justification: "to write" });

/** A thread whose command waits for an approval that its client never gives. */
async function waiting(params = {}, cmd = "echo ran >> log") {
  const site = await makeSite({
    script: (request) => [
      lastUserText(request) === "go" && !trailingOutputs(request).length ? escalated(cmd) : say("done"),
    ],
  });
  const client = await site.launch();
  client.onRequest = () => forever;
  const threadId = await client.start({ sandbox: "read-only", approvalPolicy: "on-request", ...params });
  const turnId = await client.begin(threadId);
  const { pendingId } = await client.waitFor(APPROVAL);
  const log = () => (existsSync(join(site.cwd, "log")) ? readFileSync(join(site.cwd, "log"), "utf8") : "");
  const told = () => JSON.stringify(site.model.requests.at(-1)!.input);
  return { site, client, threadId, turnId, pendingId, log, told };
}

const listed = async (client) => (await client.call("heddle/pending/list")).data;

test.each(["kill", "stop"])(
  "after a %s and another, an approval is asked again under its id, and the command runs once",
  async (how) => {
    const { site, client, threadId, pendingId, log, told } = await waiting();
    await client[how]();
    const second = await site.launch();
    second.onRequest = () => forever;
    expect(await listed(second)).toMatchObject([
      { id: pendingId, threadId, method: APPROVAL, params: { reason: "to write" } },
    ]);
    await second.call("heddle/tree/continue", { threadId });
    expect((await second.waitFor(APPROVAL)).pendingId).toBe(pendingId);
    await second[how]();

    const third = await site.launch();
    third.onRequest = () => ({ decision: "accept" });
    await third.call("heddle/tree/continue", { threadId });
    expect((await third.waitFor("turn/completed")).turn.status).toBe("completed");
    expect([log(), await listed(third), site.model.requests.length]).toEqual(["ran\n", [], 2]);
    expect(told()).not.toMatch(/aborted/);
  },
);

test.each([
  ["approve", "ran\n"],
  ["decline", ""],
])("`heddle approvals %s` answers while no server runs, and `exec resume` carries on", async (verb, written) => {
  const { site, client, threadId, pendingId, log } = await waiting();
  await client.kill();
  expect((await heddle(site, ["approvals"])).stdout).toMatch(
    new RegExp(`${pendingId}.*echo ran >> log.*to write`, "s"),
  );
  expect((await heddle(site, ["approvals", verb, pendingId])).code).toBe(0);
  expect(await heddle(site, ["approvals", verb, pendingId])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("No approval"),
  });
  expect(await exec(site, ["resume", threadId])).toMatchObject({ code: 0, stdout: "done\n" });
  expect(log()).toBe(written);
  expect(await exec(site, ["resume", threadId])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("no turn was cut short"),
  });
});

test("another process answers an approval that a running server waits for", async () => {
  const { site, client, turnId, pendingId, log } = await waiting();
  const other = await site.launch();
  await expect(other.call("heddle/pending/answer", { id: pendingId, result: { decision: "maybe" } })).rejects.toThrow(
    /result/,
  );
  await other.call("heddle/pending/answer", { id: pendingId, result: { decision: "accept" } });
  expect([(await client.ended(turnId)).status, log(), client.seen("serverRequest/resolved").length]).toEqual([
    "completed",
    "ran\n",
    1,
  ]);
});

test("an ephemeral thread's approval is listed and answered by its own server", async () => {
  const { client, turnId, pendingId, log } = await waiting({ ephemeral: true });
  expect(await listed(client)).toMatchObject([{ id: pendingId }]);
  await client.call("heddle/pending/answer", { id: pendingId, result: { decision: "accept" } });
  await client.ended(turnId);
  expect(log()).toBe("ran\n");
});

test.each(["an interrupt", "a crash"])(
  "after %s, a new turn withdraws the approval, and the model is told that the call did not run",
  async (cause) => {
    const { site, client: first, threadId, turnId, log, told } = await waiting();
    if (cause === "a crash") await first.kill();
    else await first.call("turn/interrupt", { threadId, turnId });
    const client = cause === "a crash" ? await site.launch() : first;
    await client.call("thread/resume", { threadId });
    await client.turn(threadId, "never mind");
    expect([log(), await listed(client)]).toEqual(["", []]);
    expect(told()).toMatch(/waiting for approval, and did not run/);
    expect(told()).not.toMatch(/outcome is unknown/);
  },
);

test("a command that was approved, and was running at the crash, is not run again", async () => {
  const { site, client, threadId, pendingId, log, told } = await waiting({}, "echo ran >> log; echo started; sleep 60");
  await client.call("heddle/pending/answer", { id: pendingId, result: { decision: "accept" } });
  await client.waitFor("item/commandExecution/outputDelta");
  await client.kill();
  const next = await site.launch();
  await next.call("heddle/tree/continue", { threadId });
  await next.waitFor("turn/completed");
  expect([log(), told()]).toEqual(["ran\n", expect.stringContaining("outcome is unknown")]);
});

test("a client's tool can ask for approval, and is called again only with it, after a restart too", async () => {
  const site = await makeSite({
    script: (request) => [trailingOutputs(request).length ? say("done") : call("refund", { cents: 5 })],
  });
  const dynamicTools = [{ type: "function", name: "refund", description: "", inputSchema: {} }];
  let refunds = 0;
  const answering =
    (approval) =>
    (method, { approved }) => {
      if (method !== "item/tool/call") return approval;
      return approved ? { success: ++refunds > 0, contentItems: [] } : { needsApproval: true };
    };
  const first = await site.launch();
  first.onRequest = answering(forever);
  const threadId = await first.start({ dynamicTools });
  await first.begin(threadId);
  expect(await first.waitFor("heddle/tool/requestApproval")).toMatchObject({ tool: "refund", arguments: { cents: 5 } });
  await first.kill();
  const second = await site.launch();
  second.onRequest = answering({ decision: "accept" });
  await second.call("heddle/tree/continue", { threadId });
  await second.waitFor("turn/completed");
  expect(refunds).toBe(1);
});
