import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import pg from "pg";
import { describe, expect, onTestFinished, test } from "vitest";
import { migrate } from "../../src/store/postgres/connection.ts";
import { checkFence, lostTrees, takeTree } from "../../src/store/postgres/fence.ts";
import { MIGRATIONS } from "../../src/store/postgres/migrations.ts";
import { openPostgresStore, PRESENCE, PRESENT } from "../../src/store/postgres/open.ts";
import { PostgresDatabase } from "../../src/store/postgres/postgres-database.ts";
import { childOf, create, opening, recordOf, storeContract, turnOf } from "../store/contract.ts";
import { gate } from "../support/site.ts";
import { databaseUrl } from "./services.ts";
import { makeDatabase, query } from "./support.ts";

async function backend() {
  const { name, url } = await makeDatabase();
  await migrate(url);
  async function open(via = url) {
    const owner = randomUUID();
    const presence = new pg.Client({ connectionString: url, application_name: PRESENCE + owner });
    await presence.connect();
    const [store, database] = [openPostgresStore(via, owner), new PostgresDatabase(url, owner)];
    onTestFinished(async () => void (await Promise.all([store.close(), database.close(), presence.end()])));
    async function die() {
      await presence.end();
      await expect.poll(() => query(url, PRESENT)).not.toContainEqual({ owner });
    }
    const take = (treeId: string, epoch: number) => database.write((sql) => takeTree(sql, owner, treeId, epoch));
    return { ...store, die, take, owner, database };
  }
  const count = async (table: string) => Number((await query(url, `SELECT count(*) FROM ${table}`))[0].count);
  return { name, url, open, count };
}

describe("the contract", () => storeContract(backend));

test("nodes migrate one at a time, a failed step leaves nothing, and a newer format is refused", async () => {
  const { url } = await makeDatabase();
  await Promise.all([migrate(url), migrate(url), migrate(url)]);
  const step = "ALTER TABLE threads ADD COLUMN colour text";
  await expect(migrate(url, [...MIGRATIONS, step, "NONSENSE"])).rejects.toThrow("syntax error");
  await migrate(url, [...MIGRATIONS, step]);
  await expect(migrate(url)).rejects.toThrow(`format version ${MIGRATIONS.length + 1}, from a newer Heddle`);
  const ascii = await makeDatabase("TEMPLATE template0 ENCODING 'SQL_ASCII' LOCALE 'C'");
  await expect(migrate(ascii.url)).rejects.toThrow("ENCODING 'UTF8'");
});

test("a database of format 1 keeps its rows, and can then hold steps", async () => {
  const { url } = await makeDatabase();
  await migrate(url, MIGRATIONS.slice(0, 1));
  await query(
    url,
    `INSERT INTO threads (id, head, epoch, listed, archived, subagent, created_at, updated_at, recency_at,
    source_kind, provider, cwd, preview, identity, brief, settings)
    VALUES ('old', 0, 1, 1, 0, 0, 1, 1, 1, 'exec', 'p', '/', 'kept', '{"id":"old"}', '{}', '{}')`,
  );
  await migrate(url);
  const store = openPostgresStore(url, randomUUID());
  onTestFinished(store.close);
  await store.saveStep("job", "s", "1");
  expect([(await store.read("old"))?.preview, await store.readStep("job", "s")]).toEqual(["kept", "1"]);
});

test("a higher epoch shuts the old owner out of every write, though it lives, and a lower one is refused", async () => {
  const { open } = await backend();
  const [old, heir] = [await open(), await open()];
  const record = recordOf();
  await old.take(record.id, 1);
  const root = await create(old, record, turnOf("a"));
  const child = await create(old, childOf(root), opening("b"));
  expect([await heir.take(root.id, 2), await old.take(root.id, 2), await old.take(root.id, 1)]).toEqual([
    true,
    false,
    false,
  ]);
  const writes = [
    old.append(child.lease, { entries: [] }),
    old.create({ record: childOf(root) }),
    old.claim(child.id),
    old.abandon(child.lease, { message: "lost" } as any),
    old.revert(root.id, "a"),
    old.update(root.id, { name: "stale" }),
    old.setArchived([root.id], true),
    old.setEdges([child.id], "Closed"),
    old.delete([child.id]),
  ];
  await Promise.all(writes.map((write) => expect(write).rejects.toThrow("taken over by another node")));
  expect(await old.database.read((sql) => lostTrees(sql, old.owner, [root.id]))).toEqual([root.id]);
  expect(await heir.claim(child.id)).toMatchObject({ lastTurn: { id: "b", cutShort: true } });

  // Its old leases stay void even when the tree comes back.
  await old.take(root.id, 3);
  await expect(old.append(root.lease, { entries: [] })).rejects.toThrow("taken over");
});

test("a new owner waits for a write that has passed the fence, until PostgreSQL ends a paused one", async () => {
  const { open, url } = await backend();
  const [old, heir] = [await open(), await open()];
  const record = recordOf({ name: "kept" });
  await old.take(record.id, 1);
  await create(old, record);
  const [fenced, woken] = [gate(), gate()];
  const late = old.database.write(async (sql) => {
    await checkFence(sql, old.owner, record.id);
    await sql.run("UPDATE threads SET name = 'stale'");
    fenced.open();
    await woken.opened;
  }, record.id);
  await fenced.opened;
  const taking = heir.take(record.id, 2);
  await expect.poll(() => query(url, "SELECT 1 FROM pg_locks WHERE NOT granted")).toHaveLength(1);
  expect(await taking).toBe(true);
  woken.open();
  await expect(late).rejects.toThrow("taken over by another node");
  expect((await heir.read(record.id))?.name).toBe("kept");
});

test.each(["before", "after"])("a connection that is lost just %s a commit writes once", async (when) => {
  const { open, name, count } = await backend();
  let armed = false;
  const proxy = createServer((near) => {
    const far = connect(5432, "127.0.0.1");
    for (const socket of [near, far]) socket.on("error", () => {});
    far.pipe(near);
    near.on("end", () => far.end());
    near.on("data", (bytes) => {
      const cuts = armed && bytes.includes("the marked turn");
      if (!cuts || when === "after") far.write(bytes);
      if (!cuts) return;
      armed = false;
      far.unpipe(near).resume().end();
      near.destroy();
    });
  });
  await once(proxy.listen(0, "127.0.0.1").unref(), "listening");
  const store = await open(databaseUrl(name, (proxy.address() as AddressInfo).port));
  const { lease } = await create(store);
  armed = true;
  expect(await store.append(lease, { entries: turnOf("the marked turn") })).toBe(6);
  expect([armed, await count("entries")]).toEqual([false, 6]);
});
