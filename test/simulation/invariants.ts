// What must hold whatever the interleaving.
import assert from "node:assert/strict";
import { spawnOriginOf } from "../../src/protocol/thread.ts";
import { inboxOf } from "../../src/store/sql/inbox.ts";
import { sqlStore } from "../../src/store/sql/sql-store.ts";
import { requireThread } from "../../src/store/sql/thread-rows.ts";
import type { Process } from "./process.ts";
import { mailIn, type World } from "./world.ts";

const sessionsOf = (process: Process) => process.hosts.flatMap(({ live }) => live);

/** Checked after every step. */
export function checkAlways(process: Process) {
  const sessions = sessionsOf(process);
  const registered = sessions
    .filter(({ actor }) => actor.getSnapshot().matches("Registered"))
    .map(({ spec }) => spec.thread.id);
  assert.equal(new Set(registered).size, registered.length, "two live sessions share an id");
  for (const host of process.hosts) {
    for (const session of host.live) {
      const { state } = session.timeline.current;
      const visible = process.manager.get(session.spec.thread.id)?.session === host.peers.get(session.key);
      if (state === "Configuring" || state === "Creating")
        assert.ok(!visible || !host.peers.has(session.key), `a session is visible in ${state}`);
      if (state.startsWith("Registered") && process.manager.isServing)
        assert.ok(visible, "a registered session is not the registry's");
    }
  }
  for (const failure of process.world.failures) throw failure;
}

/** Checked when nothing is in flight. */
export function checkAtRest(process: Process, unanswered: Set<unknown>) {
  const { manager } = process;
  assert.deepEqual([...unanswered], [], "requests went unanswered");
  assert.equal(manager.mcp.marks.size, 0, "a start left its mark");
  const published = [...manager.threads.values()].flatMap(({ id, session }) => (session ? [id] : []));
  assert.deepEqual(
    sessionsOf(process)
      .map(({ spec }) => spec.thread.id)
      .sort(),
    published.sort(),
    "a session leaked",
  );
  for (const { timeline, spec } of sessionsOf(process))
    assert.match(timeline.current.state, /Idle|Hibernated/, `${spec.thread.id} is stuck`);
}

/** Checked at the end, against all that any client was told. */
export async function checkStored(world: World, heard: any[], acknowledged: [threadId: string, text: string][]) {
  const store = sqlStore(world.database, { self: "checker", isAlive: () => false });
  const stored = new Map<string, any>();
  const read = async (threadId: string) => {
    const record = await store.read(threadId);
    assert.ok(record, `thread ${threadId} was lost`);
    const turns = (await store.turns(threadId, { limit: 100, itemsView: "full" })).data;
    const inbox = await world.database.read(async (sql) => inboxOf(sql, (await requireThread(sql, threadId)).key));
    const history = await store.modelHistory(threadId);
    const mail = [...history, ...inbox.map((pending) => JSON.stringify(pending))].flatMap(mailIn);
    assert.equal(new Set(mail).size, mail.length, `thread ${threadId} holds mail twice`);
    return { record, turns, history, mail, items: turns.flatMap(({ items }) => items) };
  };
  const thread = async (id: string) => stored.get(id) ?? stored.set(id, await read(id)).get(id);

  for (const [threadId, text] of acknowledged) {
    const { items } = await thread(threadId);
    if (text)
      assert.equal(items.filter((item) => item.content?.[0].text === text).length, 1, `${text} was acknowledged`);
  }
  for (const { method, params } of heard) {
    if (method === "item/completed") {
      const { items, history } = await thread(params.threadId);
      assert.ok(
        items.some(({ id }) => id === params.item.id),
        `item ${params.item.id} was lost`,
      );
      if (params.item.kind !== "interacted") continue;
      const [sent] = history
        .find((json) => json.includes(`"call_id":"${params.item.id}","namespace"`))
        .match(/mail#\d+/);
      assert.ok((await thread(params.item.agentThreadId)).mail.includes(sent), `${sent} was sent and lost`);
    } else if (method === "turn/completed" && params.turn.status === "completed") {
      const { turns, record } = await thread(params.threadId);
      assert.equal(turns.find(({ id }) => id === params.turn.id)?.status, "completed", "a completed turn was lost");
      const parentId = spawnOriginOf(record.source)?.parent_thread_id;
      const answer = params.turn.items[0]?.text;
      if (parentId && answer)
        assert.ok((await thread(parentId)).mail.includes(answer), `the answer ${answer} was lost`);
    }
  }
}
