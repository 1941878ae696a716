// Requests that meet at one thread: none is lost, and none waits for ever.
import { appendFileSync, copyFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { barriers } from "../support/barriers.ts";
import { gate, makeSite } from "../support/site.ts";

/** Holds back the result of the next call of a method, and resolves with the function that lets it go. */
function holdResult(object: object, name: string): Promise<() => void> {
  const [reached, released] = [gate<() => void>(), gate()];
  const real = object[name].bind(object);
  vi.spyOn(object as any, name).mockImplementationOnce(async (...args) => {
    const result = await real(...args);
    reached.open(released.open);
    await released.opened;
    return result;
  });
  return reached.opened;
}

describe("an MCP reload is not lost", () => {
  async function reloading() {
    const site = await makeSite();
    const worker = barriers(site.home);
    const threads = site.embed({ workerFiles: worker.workerFiles });
    const client = await threads.connect();
    const threadId = await client.start();
    const { id: turnId } = await client.turn(threadId);
    const reloadBefore = async (release: () => void) => {
      appendFileSync(join(site.home, "config.toml"), '[mcp_servers.late]\ncommand = "false"\n');
      await client.call("config/mcpServer/reload", null);
      release();
    };
    const expectReloaded = async (id: string) => {
      expect((await client.call("mcpServerStatus/list", { threadId: id })).data).toMatchObject([{ name: "late" }]);
      await client.waitFor("mcpServer/startupStatus/updated", (status) => status.threadId === id);
    };
    return { server: threads.server, worker, client, threadId, turnId, reloadBefore, expectReloaded };
  }

  test.each(["turn/start", "thread/settings/update"])("beside %s", async (method) => {
    const { server, client, threadId, reloadBefore, expectReloaded } = await reloading();
    const held = holdResult(server.configs, "adjust");
    const request = client.call(method, { threadId, effort: "high", input: [{ type: "text", text: "go" }] });
    await reloadBefore(await held);
    await request;
    await expectReloaded(threadId);
  });

  test.each(["thread/start", "thread/fork"])("when %s has already read its config", async (method) => {
    const { server, client, threadId, reloadBefore, expectReloaded } = await reloading();
    const held = holdResult(server.configs, "resolve");
    const request = client.call(method, { threadId });
    await reloadBefore(await held);
    await expectReloaded((await request).thread.id);
  });

  test("when a subagent has already taken its parent's config", async () => {
    const { server, client, threadId, reloadBefore, expectReloaded } = await reloading();
    const held = holdResult(server.configs, "resolve");
    const request = client.call("heddle/agent/spawn", { threadId, task_name: "a", message: "go", model: "other" });
    await reloadBefore(await held);
    await expectReloaded((await request).threadId);
  });

  test("while a revert replaces the session", async () => {
    const { worker, client, threadId, turnId, reloadBefore, expectReloaded } = await reloading();
    const held = worker.hold("create");
    const request = client.call("thread/revert", { threadId, beforeTurnId: turnId });
    await reloadBefore((await held).release);
    await request;
    await expectReloaded(threadId);
  });
});

test.each(["thread/fork", "thread/resume"])(
  "two %s requests that name each other's rollout both end",
  async (method) => {
    const site = await makeSite();
    const client = await site.embed().connect();
    const [a, b] = [await client.start(), await client.start()];
    for (const threadId of [a, b]) {
      await client.turn(threadId, threadId);
      copyFileSync(
        (await client.call("heddle/thread/export", { threadId })).path,
        join(site.root, `${threadId}.jsonl`),
      );
      for (const unloads of ["thread/archive", "thread/unarchive"]) await client.call(unloads, { threadId });
    }
    const from = (threadId: string, source: string) =>
      client.call(method, { threadId, path: join(site.root, `${source}.jsonl`) });

    const replies = await Promise.all([from(a, b), from(b, a)]);
    expect(replies.map(({ thread }) => thread.turns[0].items[0].content[0].text)).toEqual([b, a]);
  },
);

test("an extension can run a turn as its thread is resumed, and the resume waits for it", async () => {
  const statuses: string[] = [];
  const onResume = async (thread) => void statuses.push((await thread.run("welcome back")).status);
  const threads = (await makeSite()).embed({ extensions: [{ onResume }] });
  const thread = await threads.start();
  await thread.shutdown();
  await threads.resume(thread.id);
  expect(statuses).toEqual(["completed"]);
});

test("a bug in a request is logged with its stack, and the thread's next request is served", async () => {
  const threads = (await makeSite()).embed();
  const client = await threads.connect();
  const threadId = await client.start();
  for (const unloads of ["thread/archive", "thread/unarchive"]) await client.call(unloads, { threadId });
  const stderr = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  onTestFinished(() => stderr.mockRestore());
  vi.spyOn(threads.server.configs, "resolve").mockRejectedValueOnce(new TypeError("a slip"));

  await expect(client.call("thread/resume", { threadId })).rejects.toMatchObject({ code: "internal" });
  expect(stderr.mock.calls.join()).toMatch(/thread\/resume failed: TypeError: a slip\n\s+at .*mailbox\.test\.ts/);
  expect((await client.call("thread/resume", { threadId })).thread.id).toBe(threadId);
});
