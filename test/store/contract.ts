// What every store must do. Each engine runs this same suite.

import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { parseText } from "../../src/protocol/json-text.ts";
import { NO_TOKENS } from "../../src/protocol/usage.ts";
import type { Store } from "../../src/store/store.ts";

export interface Backend {
  /** Opens the store as one more living process. */
  open(): Promise<Store & { die(): Promise<void> }>;
  count(table: string): Promise<number>;
}

export const IMAGE = `data:image/png;base64,${"QUJD".repeat(200)}`;
const INSTRUCTIONS = "Be brief. ".repeat(50);

let clock = 1_700_000_000_000;

export function recordOf(fields: any = {}): any {
  const id = fields.id ?? randomUUID();
  const atMs = ++clock;
  return {
    id,
    sessionId: id,
    forkedFromId: null,
    ephemeral: false,
    source: "vscode",
    threadSource: null,
    originator: "test",
    historyMode: "paginated",
    agent: null,
    name: null,
    preview: "",
    projectId: null,
    gitInfo: null,
    archived: false,
    createdAtMs: atMs,
    updatedAtMs: atMs,
    recencyAtMs: atMs,
    usage: null,
    ...fields,
    settings: { model: "m", modelProvider: "p", cwd: "/work", baseInstructions: INSTRUCTIONS, ...fields.settings },
  };
}

export const childOf = (parent) =>
  recordOf({ sessionId: parent.sessionId, source: { subAgent: { thread_spawn: { parent_thread_id: parent.id } } } });

const userItem = (text: string, ...more) => ({
  type: "userMessage",
  id: randomUUID(),
  content: [{ type: "text", text }, ...more],
});

export const opening = (turnId: string, text = turnId, ...more): any[] => [
  { kind: "turnStarted", turnId, atMs: ++clock },
  { kind: "item", turnId, item: userItem(text, ...more) },
  { kind: "model", item: { type: "message", role: "user", content: text } },
];

export const turnOf = (turnId: string, text = turnId, ...more): any[] => [
  ...opening(turnId, text, ...more),
  { kind: "item", turnId, item: { type: "agentMessage", id: randomUUID(), text: "ok" } },
  {
    kind: "usage",
    turnId,
    usage: { total: { totalTokens: 5 }, last: { ...NO_TOKENS, totalTokens: 5, inputTokens: 5 } },
    spent: 5,
  },
  { kind: "turnEnded", turnId, atMs: ++clock, status: "completed", error: null },
];

export const mailOf = (id: string, wakes = false): any => ({ kind: "mail", id, modelItems: [], wakes });

export async function create(store: Store, record = recordOf(), entries: any[] = [], more = {}) {
  await store.create({ record, entries, ...more });
  return { ...record, lease: { threadId: record.id, epoch: 1 } };
}

const turnIds = async (store: Store, id: string) =>
  (await store.turns(id, { sortDirection: "asc", limit: 100 })).data.map((turn) => turn.id);

const listed = async (store: Store, query = {}) => (await store.list(query)).data.map(({ id }) => id);

export function storeContract(makeBackend: () => Promise<Backend>) {
  const check = (name: string, body: (store: Awaited<ReturnType<Backend["open"]>>, backend: Backend) => unknown) =>
    test(name, async () => {
      const backend = await makeBackend();
      await body(await backend.open(), backend);
    });

  check("a thread reads back as it was written, and its id is taken", async (store) => {
    const { lease, ...record } = await create(store, recordOf({ name: "First" }));
    expect(await store.read(record.id)).toEqual(record);
    await expect(store.create({ record })).rejects.toMatchObject({ code: "already_running" });
    expect(await store.read(randomUUID())).toBeNull();
    await expect(store.turns(randomUUID(), {})).rejects.toMatchObject({ code: "thread_not_found" });
  });

  check("appends keep their order, and a read sees those that were asked for before it", async (store) => {
    const { id, lease } = await create(store);
    const ids = Array.from({ length: 20 }, (_, index) => `turn ${index}`);
    const heads = ids.map((turnId) => store.append(lease, { entries: turnOf(turnId) }));
    const [turns, threads] = await Promise.all([turnIds(store, id), listed(store)]);
    expect([turns, threads]).toEqual([ids, [id]]);
    expect(await Promise.all(heads)).toEqual(ids.map((_, index) => 6 * (index + 1)));
    expect(await store.entries(id, 117)).toHaveLength(3);
  });

  check("a write that fails leaves nothing, and spares those beside it", async (store, backend) => {
    const record = recordOf();
    const base = { threadId: randomUUID(), seq: 1 } as any;
    const results = await Promise.allSettled([create(store), store.create({ record, base }), create(store)]);
    expect(results.map(({ status }) => status)).toEqual(["fulfilled", "rejected", "fulfilled"]);
    expect([await store.read(record.id), await backend.count("threads")]).toEqual([null, 2]);
  });

  check("a statement that nobody waits for still fails its transaction", async (store) => {
    const { id, lease } = await create(store);
    const nameless = mailOf(null as any);
    await expect(store.append(lease, { entries: turnOf("a"), queued: [nameless] })).rejects.toMatchObject({
      code: "store_failed",
    });
    expect(await store.append(lease, { entries: turnOf("b") })).toBe(6);
    expect(await turnIds(store, id)).toEqual(["b"]);
  });

  check("any text survives, in every column that holds some", async (store) => {
    const odd = "nul\u0000 \u0001 \u0002\u0003 ? $1 ' \\ 100% 🧵";
    const { id } = await create(store, recordOf({ settings: { cwd: `/${odd}` } }), turnOf("a", odd));
    await store.update(id, { name: odd });
    expect(await store.read(id)).toMatchObject({ name: odd, preview: odd, settings: { cwd: `/${odd}` } });
    for (const query of [{ title: odd }, { cwds: [`/${odd}`] }, { cwds: ["/other", `/${odd}`] }])
      expect(await listed(store, query)).toEqual([id]);
    expect((await store.search(odd, {})).data).toHaveLength(1);
  });

  check("a thread has one writer, and a new claim shuts out the old", async (store, backend) => {
    const { id, lease } = await create(store);
    const other = await backend.open();
    await expect(other.claim(id)).rejects.toThrow("already has an active writer");
    await store.release(lease);
    const claims = await Promise.allSettled([other.claim(id), (await backend.open()).claim(id)]);
    expect(claims.map(({ status }) => status).sort()).toEqual(["fulfilled", "rejected"]);
    await expect(store.append(lease, { entries: turnOf("late") })).rejects.toThrow("taken over");
  });

  check("the turn of a dead process is closed, with the input that it had acknowledged", async (store, backend) => {
    const { id, lease } = await create(store);
    const steer = { kind: "input", id: "s", item: userItem("steer"), modelItems: [] } as any;
    await store.append(lease, { entries: opening("a"), queued: [steer, mailOf("m")] });
    expect((await store.turns(id, {})).data[0]?.status).toBe("inProgress");
    await store.die();
    const heir = await backend.open();
    const [turn] = (await heir.turns(id, { itemsView: "full" })).data;
    expect(turn).toMatchObject({ status: "interrupted", items: [{ type: "userMessage" }, steer.item] });
    expect(await heir.claim(id)).toMatchObject({ inbox: [{ id: "m" }], lastTurn: { id: "a", cutShort: true } });
  });

  check("abandoning a lease fails its turn and sends its last word", async (store) => {
    const root = await create(store);
    const child = await create(store, childOf(root), opening("a"));
    const finalMail = { to: root.id, mail: mailOf("last") };
    const turn = await store.abandon(child.lease, { message: "lost" } as any, finalMail);
    expect(turn).toMatchObject({ status: "failed", error: { message: "lost" } });
    expect(await store.mail(root.id)).toEqual([finalMail]);
    await expect(store.append(child.lease, { entries: [] })).rejects.toThrow("taken over");
  });

  check("an approval is listed until it is decided, is decided once, and goes with its thread", async (store) => {
    const { id, lease } = await create(store, recordOf(), [{ kind: "turnStarted", turnId: "t", atMs: 1 }]);
    const request = {
      id: `approval of ${id}`,
      threadId: id,
      turnId: "t",
      callId: "c",
      action: "a",
      method: "m",
      params: {},
      askedAtMs: 1,
    };
    await store.append(lease, { entries: [], requests: [{ save: request }] });
    expect(await store.openRequests(id)).toEqual([request]);
    expect([await store.decideRequest(request.id, "accept"), await store.decideRequest(request.id, "decline")]).toEqual(
      [true, false],
    );
    await store.append(lease, { entries: [], requests: [{ save: request }] });
    expect(await store.openRequests(id)).toEqual([]);
    expect((await store.claim(id)).requests).toEqual([{ ...request, decision: "accept" }]);
    await store.delete([id]);
    expect(await store.decidedRequests()).toEqual([]);
  });

  check("a tree lists parents first, with edges, tokens and waiting tasks", async (store) => {
    const root = await create(store, recordOf(), turnOf("a"));
    const child = await create(store, childOf(root));
    const grandchild = await create(store, childOf(child));
    await store.append(root.lease, { entries: [], sent: [{ to: child.id, mail: mailOf("task", true) }] });
    await store.setEdges([grandchild.id], "Closed");
    expect(await store.tree(root.id)).toMatchObject([
      { thread: { id: root.id }, edge: null, spending: { inputTokens: 5, unpricedTokens: 5 }, cutShort: false },
      { thread: { id: child.id }, edge: "Open", cutShort: true },
      { thread: { id: grandchild.id }, edge: "Closed" },
    ]);
    expect(await listed(store, { parentThreadId: root.id })).toEqual([child.id]);
    expect(await listed(store, { ancestorThreadId: root.id })).toEqual([grandchild.id, child.id]);
    await store.append(child.lease, { entries: [], delivered: ["task"] });
    expect(await store.mail(root.id)).toEqual([]);
  });

  check("forks share entries, and the last holder's delete erases them", async (store, backend) => {
    const source = await create(store, recordOf(), [
      ...turnOf("a", "a", { type: "image", url: IMAGE }),
      ...turnOf("b"),
    ]);
    const base = await store.forkPoint(source.id, { type: "afterTurn", turnId: "a" });
    const forks = await Promise.all([1, 2, 3, 4].map(() => create(store, recordOf(), [], { base })));
    expect([await backend.count("entries"), await backend.count("blobs")]).toEqual([12, 2]);
    const copy = await create(store, recordOf(), turnOf("c"), { base: { ...base, copy: true } });
    await store.delete([source.id]);
    expect(await turnIds(store, copy.id)).toEqual(["a", "c"]);
    expect(await store.items(forks[0].id, {})).toContain(IMAGE);
    await Promise.all([...forks, copy].map(({ id }) => store.delete([id])));
    for (const table of ["threads", "entries", "segments", "blobs", "blob_values"])
      expect([table, await backend.count(table)]).toEqual([table, 0]);
  });

  check("a revert cuts the history, and the model's starts at the last compaction", async (store) => {
    const { id, lease } = await create(store, recordOf(), [...turnOf("a"), { kind: "compacted" }, ...turnOf("b")]);
    const said = async () => (await store.modelHistory(id)).map((json) => JSON.parse(json).item.content);
    expect(await said()).toEqual(["b"]);
    const base = await store.forkPoint(id, { type: "now" });
    await store.revert(id, "b");
    await store.append(lease, { entries: turnOf("c") });
    expect([await turnIds(store, id), await said()]).toEqual([["a", "c"], ["c"]]);
    await expect(create(store, recordOf(), [], { base })).rejects.toThrow("reverted or deleted");
  });

  check("turns and items page in both directions", async (store) => {
    const { id } = await create(store, recordOf(), [...turnOf("a"), ...turnOf("b"), ...turnOf("c")]);
    const first = await store.turns(id, { limit: 2 });
    const second = await store.turns(id, { limit: 2, cursor: first.nextCursor });
    expect([...first.data, ...second.data].map((turn) => turn.id)).toEqual(["c", "b", "a"]);
    expect(second.nextCursor).toBeNull();
    const { items: cursor } = await store.newestCursors(id, 12);
    const { data } = parseText(await store.items(id, { cursor, sortDirection: "desc", limit: 3 }));
    expect(data.map(({ turnId }) => turnId)).toEqual(["b", "b", "a"]);
    expect(parseText(await store.items(id, { turnId: "b", pastItemId: data[1]!.item.id })).data).toEqual([data[0]]);
  });

  check("a listing filters, sorts and pages", async (store) => {
    const a = await create(store, recordOf({ settings: { cwd: "/a" } }), turnOf("1", "Alpha"));
    const b = await create(store, recordOf({ source: "exec", settings: { modelProvider: "q" } }), turnOf("2"));
    const c = await create(store, recordOf(), turnOf("3"));
    await create(store);
    await store.append(a.lease, { entries: turnOf("4") });
    const page = await store.list({ limit: 2 });
    expect(page.data.map(({ id }) => id)).toEqual([c.id, b.id]);
    const cases: [object, any[]][] = [
      [{ cursor: page.nextCursor }, [a]],
      [{ sortKey: "recency_at", sortDirection: "asc" }, [b, c, a]],
      [{ sourceKinds: ["exec", "cli"] }, [b]],
      [{ modelProviders: ["q"] }, [b]],
      [{ cwds: ["/a", "/b"] }, [a]],
      [{ title: "Alpha" }, [a]],
      [{ title: "alpha" }, []],
      [{ includedThreadIds: [] }, []],
      [{ excludedThreadIds: [a.id, b.id] }, [c]],
    ];
    for (const [query, threads] of cases) expect(await listed(store, query)).toEqual(threads.map(({ id }) => id));
    await store.setArchived([b.id], true);
    expect([await listed(store), await listed(store, { archived: true })]).toEqual([[c.id, a.id], [b.id]]);
  });

  check("search finds a literal in any case and script, also in a fork", async (store) => {
    const texts = ["Die Größe ÄNDERN", "織機で織る", "50% of a_b", "500 of axb"];
    const [german, japanese, literal] = await Promise.all(
      texts.map((text) => create(store, recordOf(), turnOf(randomUUID(), text))),
    );
    const fork = await create(store, recordOf(), [], { base: await store.forkPoint(german.id, { type: "now" }) });
    const found = async (term: string) => (await store.search(term, {})).data.map(({ thread }) => thread.id);
    expect(await found("größe ändern")).toEqual([fork.id, german.id]);
    expect(await found("織機")).toEqual([japanese.id]);
    expect([await found("0% o"), await found("a_b"), await found("text")]).toEqual([[literal.id], [literal.id], []]);
    await store.delete([german.id, fork.id]);
    expect(await found("größe")).toEqual([]);
  });

  check("search finds words in a message that is too long to index", async (store) => {
    const long = await create(
      store,
      recordOf(),
      turnOf(randomUUID(), `${"filler ".repeat(5000)}Größe 織機で織る Needle`),
    );
    const short = await create(store, recordOf(), turnOf(randomUUID(), "BIG"));
    const found = async (term: string) => (await store.search(term, {})).data.map(({ thread }) => thread.id);
    for (const term of ["NEEDLE", "größe", "織機で", "織"]) expect(await found(term), term).toEqual([long.id]);
    expect([await found("big"), await found("needles")]).toEqual([[short.id], []]);
  });

  check("a stored MCP result that is too deep to send on is shown as an error, and its turn is read", async (store) => {
    const structuredContent = JSON.parse(`${'{"a":'.repeat(1500)}1${"}".repeat(1500)}`);
    const item = { type: "mcpToolCall", id: "deep", result: { content: [], structuredContent }, error: null };
    const { id } = await create(store, recordOf(), [...opening("a"), { kind: "item", turnId: "a", item }] as any);
    expect((await store.turns(id, { itemsView: "full" })).data[0]?.items).toMatchObject([
      { type: "userMessage" },
      { id: "deep", result: null, error: { message: expect.stringContaining("nested") } },
    ]);
  });

  check("a staged log shows only once it is published, and a dead process's is erased", async (store, backend) => {
    const record = recordOf();
    const staged = await store.stage(record);
    await store.append(staged, { entries: turnOf("a") });
    expect(await listed(store)).toEqual([]);
    expect(await store.publish(staged, record)).toBe(true);
    expect(await store.publish(await store.stage(record), record)).toBe(false);
    expect(await store.claim(record.id)).toMatchObject({ spending: { totalTokens: 5 }, head: 6 });
    await store.append(await store.stage(recordOf()), { entries: turnOf("b") });
    await store.die();
    await (await backend.open()).stage(recordOf());
    expect([await backend.count("threads"), await backend.count("entries")]).toEqual([2, 6]);
  });

  check("projects are made once for a key, keep an order, and let go of their threads", async (store) => {
    const { id } = await create(store, recordOf(), turnOf("a"));
    const project = (name: string, key = name, threadIds: string[] = []) =>
      store.createProject({ id: name, name, roots: [], metadata: {} }, key, threadIds);
    const racing = await Promise.all([project("one", "key", [id]), project("one", "key", [id])]);
    expect(racing.map(({ created }) => created).sort()).toEqual([false, true]);
    await project("two");
    await project("three");
    await store.moveProject("three", "one");
    await store.moveProject("one", null);
    expect((await store.listProjects({})).data.map(({ name }) => name)).toEqual(["three", "two", "one"]);
    expect((await store.listProjects({ sortKey: "recencyAt", limit: 1 })).data[0]?.id).toBe("one");
    expect(await store.updateProject("two", { name: "2" })).toMatchObject({ changed: true, project: { name: "2" } });
    expect(await listed(store, { projectId: "one" })).toEqual([id]);
    expect(await store.deleteProject("one")).toEqual([id]);
    await expect(store.update(id, { projectId: "one" })).rejects.toThrow("project not found");
  });
}
