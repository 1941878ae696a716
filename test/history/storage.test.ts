import { randomBytes } from "node:crypto";
import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { connect } from "../../src/store/sqlite/connection.ts";
import { MIGRATIONS } from "../../src/store/sqlite/migrations.ts";
import { say } from "../../src/testing/index.ts";
import { input } from "../support/client.ts";
import { dataUrl, picture } from "../support/images.ts";
import { holds, makeSite } from "../support/site.ts";
import { bytesIn, filesHolding, tableSizes } from "../support/store.ts";

test("a fork can be cut before the nth user message, or taken as if interrupted now", async () => {
  const site = await makeSite();
  const threads = site.embed();
  const client = await threads.connect();
  const threadId = await client.start();
  for (const text of ["a", "b"]) await client.turn(threadId, text);
  await client.begin(threadId, "hold");
  await client.waitFor("item/completed", ({ item }) => item.text === "partial");

  const before = async (index) =>
    client.transcript((await threads.fork(threadId, {}, { cut: { type: "beforeUserMessage", index } })).id);
  expect([await before(0), await before(1), await before(9)]).toEqual([[], ["a", "re:a"], ["a", "re:a", "b", "re:b"]]);

  const now = await threads.fork(threadId);
  await now.run("next");
  expect((await client.turns(now.id)).map(({ status }) => status)).toEqual([
    "completed",
    "completed",
    "interrupted",
    "completed",
  ]);
  expect(JSON.stringify(site.requestsOf(now.id)[0].input)).toMatch(/partial.*<turn_aborted>.*next/);
  expect(threads.get(threadId)!.status.type).toBe("active");
});

test("forks add no entries, and an image is stored once however often it is sent", async () => {
  const site = await makeSite();
  const client = await site.launch();
  const url = dataUrl(await picture(1000, 750, { noise: true }).png().toBuffer());
  const threadId = await client.start();
  await client.turn(threadId);
  for (let count = 0; count < 4; count++)
    await client.turn(threadId, "", { input: [...input("look"), { type: "image", url }] });
  const { entries } = tableSizes(site.home);
  for (let count = 0; count < 20; count++) await client.call("thread/fork", { threadId, excludeTurns: true });
  expect(tableSizes(site.home).entries).toBe(entries);
  expect((await client.turns(threadId))[4].items[0].content[1].url).toBe(url);
  await client.stop();
  expect(bytesIn(site.home)).toBeLessThan(1_400_000);
});

test("a delete erases from the disk all that no fork needs, and the export", async () => {
  const site = await makeSite();
  const client = await site.launch();
  const threadId = await client.start();
  await client.turn(threadId, "SHARED_WORDS");
  const fork = (await client.call("thread/fork", { threadId })).thread.id;
  await client.turn(threadId, "PRIVATE_WORDS");
  const { path } = await client.call("heddle/thread/export", { threadId });
  expect(readFileSync(path, "utf8")).toContain("PRIVATE_WORDS");
  // As if Codex had gone on with the file, so that the next export sets it aside.
  appendFileSync(path, "{}\n");
  await client.call("heddle/thread/export", { threadId });
  expect(filesHolding(site.home, "PRIVATE_WORDS").join()).toContain(".bak");

  await client.call("thread/delete", { threadId });
  expect([existsSync(path), filesHolding(site.home, "PRIVATE_WORDS")]).toEqual([false, []]);
  expect(await client.transcript(fork)).toEqual(["SHARED_WORDS", "re:SHARED_WORDS"]);
  await client.call("thread/delete", { threadId: fork });
  expect(filesHolding(site.home, "SHARED_WORDS")).toEqual([]);
});

test("a thread's path resolves to the store when its export is stale, and to the file in another home", async () => {
  const site = await makeSite();
  const first = await site.launch();
  const threadId = await first.start();
  await first.turn(threadId, "one");
  const { path } = await first.call("heddle/thread/export", { threadId });
  await first.turn(threadId, "two");
  await first.stop();
  const resume = async (client) => (await client.call("thread/resume", { threadId: "ignored", path })).thread;
  expect(await resume(await site.launch())).toMatchObject({ id: threadId, turns: { length: 2 } });
  expect(await resume(await (await makeSite()).launch())).toMatchObject({ id: threadId, turns: { length: 1 } });
});

test("resume and fork keep every setting under a config that says otherwise", async () => {
  const site = await makeSite({ top: 'sandbox_mode = "danger-full-access"\nservice_tier = "flex"' });
  const first = await site.launch();
  const chosen = {
    model: "chosen",
    sandbox: "workspace-write",
    approvalPolicy: "untrusted",
    serviceTier: null,
    environments: [],
  };
  const { thread, ...settings } = await first.call("thread/start", {
    ...chosen,
    developerInstructions: "DEVELOPER_MARK",
  });
  await first.turn(thread.id, "one", { effort: "high" });
  await first.kill();

  const second = await site.launch();
  for (const method of ["thread/fork", "thread/resume"]) {
    const loaded = await second.call(method, { threadId: thread.id });
    expect(loaded).toMatchObject({ ...settings, reasoningEffort: "high", thread: { environments: [] } });
    await second.turn(loaded.thread.id, "two");
    expect(JSON.stringify(site.model.requests.at(-1)!.input).match(/DEVELOPER_MARK/g)).toHaveLength(1);
  }
});

test("list cursors hold their place while threads come and go", async () => {
  const client = await (await makeSite()).launch();
  const seed = async () => {
    const id = await client.start();
    await client.turn(id);
    return id;
  };
  const ids = [await seed(), await seed(), await seed(), await seed()];
  const { nextCursor: cursor } = await client.call("thread/list", { limit: 2 });
  await seed();
  await client.call("thread/delete", { threadId: ids[2] });
  const page = await client.call("thread/list", { cursor });
  expect(page.data.map(({ id }) => id)).toEqual([ids[1], ids[0]]);
  const back = await client.call("thread/list", { cursor: page.backwardsCursor, sortDirection: "asc", limit: 2 });
  expect(back.data.map(({ id }) => id)).toEqual([ids[1], ids[3]]);
});

test("search takes its term as a literal, before and after the index has caught up", async () => {
  const site = await makeSite();
  const client = await site.launch();
  const threadId = await client.start({ developerInstructions: "hidden context" });
  await client.turn(threadId, 'Ärger über 100% "quoted" OR 語');
  const hits = (...terms) =>
    Promise.all(terms.map(async (searchTerm) => (await client.call("thread/search", { searchTerm })).data.length));
  const check = async () =>
    expect(await hits("äRGER", '% "quo', '" OR', "語", "1_0", "über 101", "hidden context")).toEqual([
      1, 1, 1, 1, 0, 0, 0,
    ]);
  await check();
  const db = await connect(join(site.home, "heddle.db"), true);
  await expect
    .poll(() => db.prepare("SELECT entry_id FROM message_index_progress").pluck().get(), { timeout: 20_000 })
    .toBeGreaterThan(0);
  db.close();
  await check();
});

test("a long paste stays out of the index, where it would hold up commits, and is found all the same", async () => {
  const site = await makeSite({ script: () => [say("ok")] });
  const client = await site.launch();
  const paste = Array.from({ length: 300_000 }, (_, at) => String.fromCharCode(0x4e00 + ((at * at) % 20_011))).join("");
  await client.turn(await client.start(), `${paste} Needle`);
  await client.turn(await client.start(), "a big message");
  const db = await connect(join(site.home, "heddle.db"), true);
  const one = (sql: string) => db.prepare(sql).pluck().get() as number;
  await expect
    .poll(() => one("SELECT entry_id FROM message_index_progress"), { timeout: 20_000 })
    .toBe(one("SELECT max(id) FROM entries"));
  expect(one("SELECT sum(length(block)) FROM message_index_data")).toBeLessThan(10_000);
  db.close();
  const hits = async (searchTerm) => (await client.call("thread/search", { searchTerm })).data.length;
  expect(await Promise.all(["needle", paste.slice(-9), "big", "absent"].map(hits))).toEqual([1, 1, 1, 0]);
});

test("past the memory budget an idle thread hibernates, and wakes with its history while still subscribed", async () => {
  const site = await makeSite({ tables: "[heddle]\nhistory_memory_mb = 1\nmax_workers = 1" });
  const client = await site.launch();
  const [older, newer] = [await client.start(), await client.start()];
  await client.turn(older, `OLDER ${"x".repeat(300_000)}`);
  await client.turn(newer, "y".repeat(300_000));
  const stateOf = async (threadId) => (await client.call("heddle/tree/read", { threadId })).agents[0].state;
  expect([await stateOf(older), await stateOf(newer)]).toEqual(["Registered.Hibernated", "Registered.Idle"]);
  expect((await client.call("thread/read", { threadId: older })).thread.status.type).toBe("idle");

  await client.turn(older, "again");
  const [before, after] = site.requestsOf(older);
  expect(after.input.slice(0, before.input.length)).toEqual(before.input);
  expect(holds(after, "re:OLDER")).toBe(true);
});

test("abandoned ephemeral threads are dropped oldest first, and a later use says why", async () => {
  const client = await (await makeSite({ tables: "[heddle]\nephemeral_memory_mb = 1\nmax_workers = 1" })).launch();
  const ids: string[] = [];
  for (let count = 0; count < 120; count++) ids.push(await client.start({ ephemeral: true }));
  await client.waitFor("thread/closed", ({ threadId }) => threadId === ids[0]);
  await expect(client.begin(ids[0]!)).rejects.toThrow(/thread not found: .*ephemeral_memory_mb/);
  expect((await client.turn(ids.at(-1)!)).status).toBe("completed");
  expect((await client.call("thread/loaded/list")).data.length).toBeLessThan(100);
});

test("a dozen servers start at once on an empty home, and each thread has one writer until it dies", async () => {
  const site = await makeSite();
  const servers = await Promise.all(
    Array.from({ length: 12 }, async () => {
      const client = await site.launch();
      const threadId = await client.start();
      expect((await client.turn(threadId)).status).toBe("completed");
      return { client, threadId };
    }),
  );
  const [{ client: owner, threadId }, { client: other }] = servers as any;
  expect((await other.call("thread/list")).data).toHaveLength(12);
  await owner.begin(threadId, "hold");
  for (const method of ["resume", "archive", "delete"]) {
    await expect(other.call(`thread/${method}`, { threadId })).rejects.toThrow(
      `thread ${threadId} already has an active writer`,
    );
  }
  await owner.kill();
  await other.call("thread/resume", { threadId });
  expect((await other.turn(threadId)).status).toBe("completed");
});

test("a store of format 1 opens whole, and can then hold a job", async () => {
  const [site, old] = [await makeSite(), await makeSite()];
  const client = await site.launch();
  const threadId = await client.start();
  await client.turn(threadId, "kept");
  await client.stop();
  const db = await connect(join(old.home, "heddle.db"), false, MIGRATIONS.slice(0, 1));
  db.prepare("ATTACH ? AS source").run(join(site.home, "heddle.db"));
  for (const table of ["threads", "entries", "segments", "blobs", "blob_values"]) {
    const columns = db.prepare("SELECT name FROM pragma_table_info(?, 'main')").pluck().all(table).join();
    db.exec(`INSERT INTO ${table} SELECT ${columns} FROM source.${table}`);
  }
  db.close();
  const upgraded = await old.launch();
  expect(await upgraded.transcript(threadId)).toEqual(["kept", "re:kept"]);
  const step = { threadId: (await upgraded.call("heddle/job/open", { name: "j" })).threadId, key: "s" };
  await upgraded.call("heddle/step/save", { ...step, result: "1" });
  expect(await upgraded.call("heddle/step/read", step)).toEqual({ result: "1" });
});

test("a migration runs once and keeps what was stored, and one that fails changes nothing", async () => {
  const site = await makeSite();
  const client = await site.launch();
  await client.turn(await client.start(), "kept");
  await client.stop();
  const path = join(site.home, "heddle.db");
  const step = "ALTER TABLE threads ADD COLUMN colour TEXT;";
  await expect(connect(path, false, [...MIGRATIONS, `${step} SELECT broken FROM nowhere`])).rejects.toThrow(path);
  for (const _ of [1, 2]) {
    const db = await connect(path, false, [...MIGRATIONS, step]);
    expect(db.prepare("SELECT preview, colour FROM threads").all()).toEqual([{ preview: "kept", colour: null }]);
    db.close();
  }
});

test.each([
  ["is corrupt", (path) => writeFileSync(path, randomBytes(8192))],
  ["newer Heddle", async (path) => (await connect(path, false, [...MIGRATIONS, ""])).close()],
])("a database is refused by name and left untouched: %s", async (reason, spoil) => {
  const site = await makeSite();
  const path = join(site.home, "heddle.db");
  await spoil(path);
  const before = readFileSync(path);
  const client = site.spawnServer();
  expect((await client.exited)[0]).toBe(1);
  expect(client.stderr).toContain(path);
  expect(client.stderr).toContain(reason);
  expect(readFileSync(path).equals(before)).toBe(true);
});
