import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { barriers } from "../support/barriers.ts";
import { gate, holds, makeSite } from "../support/site.ts";

const ID = "01900000-0000-7000-8000-000000000001";

async function held(options = {}) {
  const site = await makeSite();
  const worker = barriers(site.home);
  const threads = site.embed({ workerFiles: worker.workerFiles, ...options });
  return { site, worker, threads, store: threads.server.services.store };
}

test("a thread is invisible until it is published, and the manager serves others meanwhile", async () => {
  const { worker, threads, store } = await held();
  const client = await threads.connect();
  const reached = worker.hold("create");
  const starting = threads.start({}, { reservedId: ID });
  const { release } = await reached;

  const other = await threads.start();
  expect((await other.run("hi")).status).toBe("completed");
  expect([threads.get(ID), threads.list(), await store.read(ID)]).toEqual([undefined, [other], null]);
  expect((await client.call("thread/loaded/list")).data).toEqual([other.id]);
  await expect(client.begin(ID)).rejects.toThrow(/thread not found/);

  release();
  expect(await starting).toBe(threads.get(ID));
  expect(await store.read(ID)).toMatchObject({ id: ID });
});

test("of two sessions racing for one id, one registers, the loser is shut down and the winner's history is whole", async () => {
  const { worker, threads } = await held({ newId: () => ID });
  const arrivals = [worker.hold("create"), worker.hold("create")];
  const [first, second] = [threads.start({ model: "first" }), threads.start({ model: "second" })];
  const [loser, winner] = await Promise.all(arrivals);

  winner!.release();
  const thread = await second;
  await thread.run("one");
  loser!.release();
  await expect(first).rejects.toThrow(`thread ${ID} is already running`);

  expect(await worker.census()).toEqual([winner!.key]);
  expect(threads.list()).toEqual([thread]);
  await thread.run("two");
  await thread.shutdown();
  const client = await threads.connect();
  expect(await client.transcript(ID)).toEqual(["one", "re:one", "two", "re:two"]);
  expect((await threads.resume(ID)).settings.model).toBe("second");
});

describe("a start that fails leaves no record or worker state, and the next one succeeds", () => {
  async function expectNothingLeft({ worker, threads, store }: Awaited<ReturnType<typeof held>>) {
    expect([threads.list(), await store.read(ID)]).toEqual([[], null]);
    const thread = await threads.start({}, { reservedId: ID });
    expect((await thread.run("hi")).status).toBe("completed");
    expect(await worker.census()).toHaveLength(1);
  }

  test.each([
    ["configure", "throw", /configure broke/],
    ["create", "throw", /create broke/],
    ["create", "exit", /worker thread .* died/],
    ["create", "warnFirst", /SessionConfiguredNotFirstEvent/],
    ["create", "wrongId", /SessionConfiguredNotFirstEvent/],
  ] as const)("at %s, by %s", async (step, order, message) => {
    const setup = await held();
    void setup.worker.hold(step).then(({ release }) => release(order));
    await expect(setup.threads.start({}, { reservedId: ID })).rejects.toThrow(message);
    await expectNothingLeft(setup);
  });

  test("in an extension", async () => {
    const failures = [new Error("no data")];
    const initialData = () => (failures.length ? Promise.reject(failures.pop()) : {});
    const setup = await held({ extensions: [{ initialData }] });
    await expect(setup.threads.start({}, { reservedId: ID })).rejects.toThrow("no data");
    await expectNothingLeft(setup);
  });

  test("at the commit, because its project was deleted meanwhile", async () => {
    const setup = await held({ newId: () => ID });
    const client = await setup.threads.connect();
    const projectId = (await client.call("project/create", { name: "P", roots: [], idempotencyKey: "k" })).project.id;
    const reached = setup.worker.hold("create");
    const starting = client.start({ projectId });
    const { release } = await reached;
    await client.call("project/delete", { projectId });
    release();
    await expect(starting).rejects.toThrow(/project not found/);
    expect(client.seen("thread/started")).toEqual([]);
    await expectNothingLeft(setup);
  });
});

test("a resume that fails gives its claim back, so another process can take the thread", async () => {
  const { site, worker, threads } = await held();
  const thread = await threads.start();
  await thread.run("one");
  await thread.shutdown();
  void worker.hold("create").then(({ release }) => release("throw"));
  await expect(threads.resume(thread.id)).rejects.toThrow(/create broke/);
  const other = await site.launch();
  expect((await other.call("thread/resume", { threadId: thread.id })).thread.turns).toHaveLength(1);
});

test("an MCP reload during start-up is applied after it", async () => {
  const { site, worker, threads } = await held();
  const client = await threads.connect();
  const reached = worker.hold("create");
  const starting = client.start();
  const { release } = await reached;
  appendFileSync(join(site.home, "config.toml"), '[mcp_servers.late]\ncommand = "false"\n');
  await client.call("config/mcpServer/reload", null);
  release();
  const threadId = await starting;
  expect(await client.waitFor("mcpServer/startupStatus/updated", ({ status }) => status === "failed")).toMatchObject({
    threadId,
    name: "late",
  });
});

test("resuming a running thread returns the same handle, unless it names another rollout or reserves an id", async () => {
  const { threads } = await held();
  const thread = await threads.start();
  expect(await threads.resume(thread.id)).toBe(thread);
  await expect(threads.resume(thread.id, {}, { path: "/elsewhere.jsonl" })).rejects.toMatchObject({
    code: "invalid_request",
  });
  await thread.shutdown();
  await expect(threads.resume(thread.id, {}, { reservedId: ID })).rejects.toThrow(/reserved id/);
  const [again, joined] = await Promise.all([threads.resume(thread.id), threads.resume(thread.id)]);
  expect(again).not.toBe(thread);
  expect(joined).toBe(again);
});

test("an embedder chooses ids and the clock, and its extensions see each start and resume once", async () => {
  const seen: string[] = [];
  const extension = {
    initialData: (threadId) => ({ owner: threadId, given: "default" }),
    onStart: (thread) => void seen.push(`start ${thread.data.owner} ${thread.data.given}`),
    onResume: (thread) => void seen.push(`resume ${thread.id}`),
  };
  const { threads, store } = await held({
    newId: () => ID,
    now: () => 86_400_000,
    extensions: [extension],
    serviceNames: ["nightly"],
  });
  const thread = await threads.start({}, { data: { given: "mine" }, serviceName: "nightly", clientName: "editor" });
  await threads.resume(ID);
  await thread.shutdown();
  await threads.resume(ID, {}, { serviceName: "unknown" });
  expect(seen).toEqual([`start ${ID} mine`, `resume ${ID}`]);
  expect(await store.read(ID)).toMatchObject({ createdAtMs: 86_400_000, originator: "nightly" });
});

test("an ephemeral thread never touches the store", async () => {
  const { site, threads, store } = await held();
  const thread = await threads.start({}, { ephemeral: true });
  await thread.run("one");
  await thread.run("two");
  expect(holds(site.model.requests[1], "re:one")).toBe(true);
  expect(await store.read(thread.id)).toBeNull();
});

test("a shutdown lets a start in flight finish, and refuses a later one", async () => {
  const { site, worker, threads } = await held();
  const client = await threads.connect();
  const reached = worker.hold("create");
  const starting = client.start();
  const { release } = await reached;
  const closed = threads.shutdown();
  await expect(client.start()).rejects.toMatchObject({ code: "shutting_down" });
  release();
  const threadId = await starting;
  await closed;
  expect((await (await site.launch()).call("thread/resume", { threadId })).thread.id).toBe(threadId);
});

test("a start that outlasts the drain is still answered", async () => {
  const stuck = gate();
  const { threads } = await held({ extensions: [{ initialData: () => new Promise(() => stuck.open()) }] });
  const client = await threads.connect();
  const refused = expect(client.start()).rejects.toMatchObject({ code: "shutting_down" });
  await stuck.opened;
  await threads.shutdown();
  await refused;
});
