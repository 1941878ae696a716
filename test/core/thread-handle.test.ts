import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { call, pause, say } from "../../src/testing/index.ts";
import { agentSite, outputsOf, shell, spawnFrom } from "../support/agents.ts";
import { forever } from "../support/site.ts";

const ASKING = { approvalPolicy: "on-request", sandbox: "read-only" } as const;
const APPROVAL = "item/commandExecution/requestApproval";

async function asking() {
  const write = shell("touch made", { sandbox_permissions: "require_escalated", justification: "To write." });
  const site = await agentSite({ "/root": [write] });
  const threads = site.embed();
  const thread = await threads.start(ASKING);
  const watcher = async (onRequest: () => unknown) => {
    const client = Object.assign(await threads.connect(), { onRequest });
    await client.call("thread/resume", { threadId: thread.id });
    return client;
  };
  return { threads, thread, watcher, wasRun: () => existsSync(join(site.cwd, "made")) };
}

test("run declines an approval that nobody else can answer", async () => {
  const { thread, wasRun } = await asking();
  expect([(await thread.run("go")).status, wasRun()]).toEqual(["completed", false]);
});

test("run leaves an approval to a client that watches the thread", async () => {
  const { thread, watcher, wasRun } = await asking();
  await watcher(() => ({ decision: "accept" }));
  expect([(await thread.run("go")).status, wasRun()]).toEqual(["completed", true]);
});

test("run ends if that client leaves without answering", async () => {
  const { thread, watcher, wasRun } = await asking();
  const client = await watcher(() => forever);
  const running = thread.run("go");
  await client.waitFor(APPROVAL);
  client.disconnect();
  expect([(await running).status, wasRun()]).toEqual(["completed", false]);
});

test("run declines an approval that was waiting before it joined the turn", async () => {
  const { thread, watcher, wasRun } = await asking();
  const client = await watcher(() => forever);
  const turnId = await client.begin(thread.id);
  await client.waitFor(APPROVAL);
  client.disconnect();
  expect([await thread.run("and this"), wasRun()]).toMatchObject([{ id: turnId, status: "completed" }, false]);
});

test("run fails a call of a client's tool, and the model is told", async () => {
  const site = await agentSite({ "/root": [call("lookup", {})] });
  const dynamicTools = [{ type: "function", name: "lookup", description: "Looks up.", inputSchema: {} }];
  const thread = await site.embed().start({ dynamicTools } as never);
  expect((await thread.run("go")).status).toBe("completed");
  expect(JSON.stringify(outputsOf(site.asked("/root").at(-1)))).toContain("answers no requests");
});

test.each(["interrupt", "shutdown", "the server's shutdown"])("run resolves after %s", async (how) => {
  const site = await agentSite({ "/root": [[say("partial"), pause(forever)]] });
  const threads = site.embed();
  const thread = await threads.start();
  const begun = new Promise((resolve) => thread.listen(({ method }) => method === "turn/started" && resolve(null)));
  const running = thread.run("go");
  await begun;
  await (how in thread ? thread[how]() : threads.shutdown());
  expect((await running).status).toBe("interrupted");
});

test("run gives a subagent its next task", async () => {
  const site = await agentSite({});
  const threads = site.embed();
  const child = await spawnFrom(await threads.connect(), (await threads.start()).id, "a");
  expect((await threads.get(child)!.run("one more thing")).status).toBe("completed");
  expect(JSON.stringify(site.asked("/root/a").at(-1).input)).toContain("one more thing");
});

test("run fails while its thread is unloaded, and works once that has been resumed", async () => {
  const threads = (await agentSite({})).embed();
  const thread = await threads.start();
  await thread.shutdown();
  await expect(thread.run("go")).rejects.toMatchObject({ code: "thread_not_found" });
  await threads.resume(thread.id);
  expect((await thread.run("go")).status).toBe("completed");
});
