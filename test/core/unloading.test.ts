// A thread that nobody uses is unloaded, however it came to be unused.
import { expect, test } from "vitest";
import { pause, say } from "../../src/testing/index.ts";
import { agentSite, endOf, spawnFrom } from "../support/agents.ts";
import { barriers } from "../support/barriers.ts";
import { gate, makeSite } from "../support/site.ts";

const NO_DELAY = "thread_unload_delay_secs = 0";

const closed = (client, id: string) => client.waitFor("thread/closed", ({ threadId }) => threadId === id);
const loaded = async (client): Promise<string[]> => (await client.call("thread/loaded/list")).data;

async function twoClients(options = {}) {
  const site = await makeSite({ top: NO_DELAY });
  const worker = barriers(site.home);
  const threads = site.embed({ workerFiles: worker.workerFiles, ...options });
  return { worker, threads, user: await threads.connect(), observer: await threads.connect() };
}

test.each(["go", "throw"] as const)(
  "its last client leaves during a revert, whose session is told to %s",
  async (order) => {
    const { worker, user, observer } = await twoClients();
    const threadId = await user.start();
    const { id: beforeTurnId } = await user.turn(threadId);
    const held = worker.hold("create");
    user.call("thread/revert", { threadId, beforeTurnId }).catch(() => {});
    const { release } = await held;
    user.disconnect();
    release(order);

    await closed(observer, threadId);
    expect([await loaded(observer), await worker.census()]).toEqual([[], []]);
  },
);

test("its last client leaves after its session was lost", async () => {
  const { worker, user, observer } = await twoClients();
  const threadId = await user.start();
  const turnId = await user.begin(threadId, "hold");
  worker.inflict(threadId, "exit");
  await user.ended(turnId);
  expect(await loaded(observer)).toEqual([threadId]);
  user.disconnect();
  await closed(observer, threadId);
});

test("an extension's handle and listener keep no thread loaded, but a handle from start does", async () => {
  const heard: string[] = [];
  const onStart = (thread) => void thread.listen(({ method }) => heard.push(method));
  const { threads, user, observer } = await twoClients({ extensions: [{ onStart }] });
  const kept = await threads.start();
  const threadId = await user.start();
  await user.turn(threadId);
  expect(threads.list()).toHaveLength(2);
  await user.call("thread/unsubscribe", { threadId });

  await closed(observer, threadId);
  expect(await loaded(observer)).toEqual([kept.id]);
  expect(heard).toContain("turn/completed");
});

async function rootUnderPressure(top: string) {
  const childMayEnd = gate();
  const site = await agentSite(
    { "/root/a": [[pause(childMayEnd.opened), say("done")]] },
    { top, tables: "[heddle]\nephemeral_memory_mb = 0\nmax_workers = 1" },
  );
  const client = await site.embed().connect();
  const root = await client.start({ ephemeral: true });
  const child = await spawnFrom(client, root, "a");
  await client.waitFor("turn/started", ({ threadId }) => threadId === child);
  /** With no memory to spare, each idle thread pushes out those before it. */
  const press = async () => {
    const older = await client.start({ ephemeral: true });
    await client.start({ ephemeral: true });
    await closed(client, older);
  };
  return { client, root, child, childMayEnd, press };
}

test("an unwatched ephemeral root outlasts memory pressure while its child runs, and goes when the child is done", async () => {
  const { client, root, child, childMayEnd, press } = await rootUnderPressure(NO_DELAY);
  await client.call("thread/unsubscribe", { threadId: root });
  await press();
  expect(await loaded(client)).toEqual(expect.arrayContaining([root, child]));

  childMayEnd.open();
  await Promise.all([closed(client, root), closed(client, child)]);
});

test("a watched one counts against the memory budget again once its child is done", async () => {
  const { client, root, child, childMayEnd, press } = await rootUnderPressure("");
  await press();
  childMayEnd.open();
  await endOf(client, child);
  await press();

  await closed(client, root);
  await expect(client.begin(root)).rejects.toThrow(/ephemeral_memory_mb/);
});
