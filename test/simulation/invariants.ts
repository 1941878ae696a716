// What must hold whatever the interleaving.
import assert from "node:assert/strict";
import { spawnOriginOf } from "../../src/protocol/thread.ts";
import { inboxOf } from "../../src/store/sql/inbox.ts";
import { sqlStore } from "../../src/store/sql/sql-store.ts";
import { requireThread } from "../../src/store/sql/thread-rows.ts";
import type { Process } from "./process.ts";
import { mailIn, type World } from "./world.ts";

/** What the clients have been told, over all the processes of a run. */
export class Ledger {
  heard: any[] = [];
  /** The stored threads whose start was answered. */
  threads = new Set<string>();
  messages: { threadId: string; turnId: string; text: string }[] = [];
  /** Turn ids sort by age, so a range holds the turns that a revert may have removed. */
  reverts: { threadId: string; from: string; to: string }[] = [];
  ephemeral = new Set<string>();

  mayBeGone = (threadId: string, turnId: string) =>
    this.reverts.some((revert) => revert.threadId === threadId && revert.from <= turnId && turnId <= revert.to);

  wasReverted = (threadId: string) => this.reverts.some((revert) => revert.threadId === threadId);
}

const stateOf = (session) => session.timeline.current.state;

/** Checked after every step. */
export function checkAlways({ sessions, server, world }: Process) {
  const registered = sessions.filter((session) => stateOf(session).startsWith("Registered"));
  const ids = registered.map(({ spec }) => spec.thread.id);
  assert.equal(new Set(ids).size, ids.length, "two live sessions share an id");
  for (const session of sessions) {
    const peer = server.pool.hosts.map(({ peers }) => peers.get(session.key)).find(Boolean);
    const visible = peer !== undefined && server.services.threads.get(session.spec.thread.id)?.session === peer;
    const state = stateOf(session);
    if (state === "Configuring" || state === "Creating") assert.ok(!visible, `a session is visible in ${state}`);
    if (state.startsWith("Registered") && server.isServing)
      assert.ok(visible, "a registered session is not the registry's");
  }
  for (const failure of world.failures) throw failure;
}

/** Checked when nothing is in flight. */
export function checkAtRest({ server, sessions, world, attachedMcp }: Process, unanswered: Set<{ method: string }>) {
  const methods = new Set(Array.from(unanswered, ({ method }) => method));
  assert.ok(unanswered.size === 0, `a request went unanswered: ${[...methods][0]}`);
  const threads = [...server.system.manager.entries.values()];
  const published = threads.flatMap(({ id, session }) => (session ? [id] : []));
  assert.deepEqual(sessions.map(({ spec }) => spec.thread.id).sort(), published.sort(), "a session leaked");
  for (const session of sessions) assert.match(stateOf(session), /Idle|Hibernated/, "a session is stuck");
  const wanted = world.mcpServers.map(({ name }) => name);
  for (const { config, session } of threads) {
    assert.deepEqual(config.runtime.mcpServers, world.mcpServers, "a thread missed an MCP reload");
    if (session) assert.deepEqual(attachedMcp.get(session.id) ?? [], wanted, "a session missed an MCP reload");
  }
}

/** Checked once every client has been gone for longer than the delay. */
export function checkUnloaded({ server, world }: Process, ledger: Ledger) {
  for (const { id, record } of server.system.manager.entries.values()) {
    const kind = `${record.ephemeral ? "an ephemeral" : ledger.wasReverted(id) ? "a reverted" : "a stored"} thread`;
    assert.fail(`${world.extensions.length ? "with an extension, a thread" : kind} stays loaded`);
  }
}

/** Checked at the end, against all that any client was told. */
export async function checkStored(world: World, ledger: Ledger) {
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
    const hasMail = (text: string) => mail.includes(text) || ledger.wasReverted(threadId);
    return { record, turns, history, hasMail, items: turns.flatMap(({ items }) => items) };
  };
  const thread = async (id: string) => stored.get(id) ?? stored.set(id, await read(id)).get(id);

  for (const threadId of ledger.threads) await thread(threadId);
  for (const { threadId, turnId, text } of ledger.messages) {
    if (ledger.ephemeral.has(threadId) || ledger.mayBeGone(threadId, turnId)) continue;
    const { items } = await thread(threadId);
    assert.equal(items.filter((item) => item.content?.[0].text === text).length, 1, `${text} was acknowledged`);
  }
  for (const { method, params } of ledger.heard) {
    if (!params || ledger.ephemeral.has(params.threadId)) continue;
    if (ledger.mayBeGone(params.threadId, params.turnId ?? params.turn?.id)) continue;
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
      assert.ok((await thread(params.item.agentThreadId)).hasMail(sent), `${sent} was sent and lost`);
    } else if (method === "turn/completed" && params.turn.status === "completed") {
      const { turns, record } = await thread(params.threadId);
      assert.equal(turns.find(({ id }) => id === params.turn.id)?.status, "completed", "a completed turn was lost");
      const parentId = spawnOriginOf(record.source)?.parent_thread_id;
      const answer = params.turn.items[0]?.text;
      if (parentId && answer) assert.ok((await thread(parentId)).hasMail(answer), `the answer ${answer} was lost`);
    }
  }
}
