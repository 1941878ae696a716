// Stored history: resuming, forking, reading, listing, reverting, injecting and searching.
import { join } from "node:path";
import { expect, test } from "vitest";
import { call, say, trailingOutputs } from "../../src/testing/index.ts";
import { echo } from "../support/site.ts";
import { openScenario, refused } from "./scenario.ts";
import {
  assistantItem,
  dynamicTool,
  heard,
  hold,
  listed,
  loaded,
  pages,
  readThread,
  releasableEcho,
  seed,
  textOf,
  transcript,
  turnsOf,
  UNKNOWN_ID,
} from "./threads.ts";

const idsOf = (rows) => rows.map((row) => row.id);

test("thread/read serves a stored thread without loading it", async () => {
  const { client, site, restart } = await openScenario({ script: echo });
  const { threadId, turnIds } = await seed(client, ["a", "b"]);
  const next = await restart();
  const summary = await readThread(next, threadId);
  expect([summary.status, summary.preview, summary.cwd, summary.turns]).toEqual([
    { type: "notLoaded" },
    "a",
    site.cwd,
    [],
  ]);
  const { turns } = (await next.call("thread/read", { threadId, includeTurns: true })).thread;
  expect(turns.map(({ id, status }) => [id, status])).toEqual(turnIds.map((id) => [id, "completed"]));
  expect(transcript(turns)).toEqual(["a", "re:a", "b", "re:b"]);
  expect(await loaded(next)).toEqual([]);
  await refused(readThread(next, UNKNOWN_ID), new RegExp(UNKNOWN_ID));
});

test("a thread resumed after a restart keeps its history, settings, instructions and tools", async () => {
  const { client, model, site, restart } = await openScenario({ script: echo });
  const params = {
    model: "chosen",
    cwd: site.root,
    approvalPolicy: "never",
    permissions: ":workspace",
    config: { model_reasoning_effort: "high" },
  };
  const { threadId } = await seed(client, ["a"], {
    ...params,
    baseInstructions: "given-base",
    dynamicTools: [dynamicTool("lookup")],
  });
  const next = await restart();
  const resumed = await next.call("thread/resume", { threadId });
  expect([resumed.model, resumed.reasoningEffort, resumed.cwd, resumed.approvalPolicy, resumed.sandbox.type]).toEqual([
    "chosen",
    "high",
    site.root,
    "never",
    "workspaceWrite",
  ]);
  expect([resumed.thread.id, resumed.thread.status.type, transcript(resumed.thread.turns)]).toEqual([
    threadId,
    "idle",
    ["a", "re:a"],
  ]);
  expect((await next.waitFor("thread/tokenUsage/updated")).tokenUsage.total.totalTokens).toBe(120);
  await next.turn(threadId, "b");
  expect(heard(model, ["a", "re:a", "b"])).toEqual(["a", "re:a", "b"]);
  expect(JSON.stringify(model.requests.at(-1))).toMatch(/given-base/);
  expect(model.requests.at(-1).tools.some(({ name }) => name === "lookup")).toBe(true);
  expect(next.seen("thread/started")).toEqual([]);
});

test("a read-only thread stays read-only when resumed or forked under a laxer config", async () => {
  const { client, restart } = await openScenario({ top: 'sandbox_mode = "danger-full-access"' });
  const { threadId } = await seed(client, ["a"], { sandbox: "read-only" });
  const next = await restart();
  for (const method of ["thread/fork", "thread/resume"])
    expect((await next.call(method, { threadId })).sandbox.type, method).toBe("readOnly");
});

test("overrides apply when thread/resume loads a thread, and not when it rejoins one", async () => {
  const { client, model, restart } = await openScenario();
  const { threadId } = await seed(client, ["a"]);
  const overrides = { threadId, model: "other", approvalPolicy: "never", sandbox: "workspace-write" };
  const settings = ({ model, approvalPolicy, sandbox }) => [model, approvalPolicy, sandbox.type];
  expect(settings(await client.call("thread/resume", overrides))).toEqual(["scripted", "on-request", "readOnly"]);
  const next = await restart();
  await refused(next.call("thread/resume", { ...overrides, permissions: ":workspace" }), /permissions.*sandbox/);
  expect(settings(await next.call("thread/resume", overrides))).toEqual(["other", "never", "workspaceWrite"]);
  await next.turn(threadId, "b");
  expect(model.requests.at(-1).model).toBe("other");
});

test("resuming a thread in mid-turn shows the open turn and does not disturb it", async () => {
  const { script, release } = releasableEcho();
  const { client, model } = await openScenario({ script });
  const threadId = await client.start();
  const turnId = await hold(client, threadId);
  const { thread } = await client.call("thread/resume", { threadId });
  expect([thread.status.type, thread.turns.map(({ id, status }) => [id, status])]).toEqual([
    "active",
    [[turnId, "inProgress"]],
  ]);
  expect(transcript(thread.turns)).toEqual(["hold", "partial"]);
  release();
  expect((await client.waitFor("turn/completed")).turn.status).toBe("completed");
  expect(model.requests).toHaveLength(1);
});

test("concurrent resumes all succeed and share one thread and one subscription", async () => {
  const { client, restart } = await openScenario({ script: echo });
  const { threadId } = await seed(client, ["a"]);
  const next = await restart();
  const replies = await Promise.all(Array.from({ length: 4 }, () => next.call("thread/resume", { threadId })));
  for (const { thread } of replies) expect([thread.id, transcript(thread.turns)]).toEqual([threadId, ["a", "re:a"]]);
  await next.turn(threadId, "b");
  expect(await loaded(next)).toEqual([threadId]);
  expect(next.seen("item/completed").map(({ item }) => textOf(item))).toEqual(["b", "re:b"]);
});

test("thread/resume refuses an unknown id, and a running thread with another path or history", async () => {
  const { client, site } = await openScenario();
  const { threadId } = await seed(client, ["a"]);
  await refused(client.call("thread/resume", { threadId: UNKNOWN_ID }), /no rollout found/);
  await refused(client.call("thread/resume", { threadId, path: join(site.root, "other.jsonl") }), /path/);
  await refused(client.call("thread/resume", { threadId, history: [assistantItem("x")] }), /running/);
  for (const path of ["", (await readThread(client, threadId)).path])
    expect((await client.call("thread/resume", { threadId, path })).thread.id).toBe(threadId);
});

test("a turn cut short by a crash reads as interrupted, and the thread goes on", async () => {
  const { client, model, restart } = await openScenario({ script: echo });
  const { threadId } = await seed(client, ["a"]);
  await hold(client, threadId);
  const next = await restart({ kill: true });
  const { thread } = await next.call("thread/resume", { threadId });
  expect([thread.status.type, thread.turns.map(({ status }) => status)]).toEqual([
    "idle",
    ["completed", "interrupted"],
  ]);
  await next.turn(threadId, "b");
  expect(heard(model, ["a", "re:a", "hold", "b"])).toEqual(["a", "re:a", "hold", "b"]);
});

test("a fork is a new thread with the source's turns, and the two then go their own ways", async () => {
  const { client, model } = await openScenario({ script: echo });
  const { threadId, turnIds } = await seed(client, ["a"]);
  const { thread: fork, model: forkModel } = await client.call("thread/fork", { threadId, model: "other" });
  expect(fork.id).not.toBe(threadId);
  expect([fork.forkedFromId, fork.sessionId, fork.preview, fork.status.type, forkModel, idsOf(fork.turns)]).toEqual([
    threadId,
    fork.id,
    "a",
    "idle",
    "other",
    turnIds,
  ]);
  expect((await client.waitFor("thread/started", ({ thread }) => thread.id === fork.id)).thread.turns).toEqual([]);
  expect(await listed(client)).toEqual([fork.id, threadId]);
  await client.turn(threadId, "left");
  await client.turn(fork.id, "right");
  expect(heard(model, ["a", "re:a", "left", "right"])).toEqual(["a", "re:a", "right"]);
  expect(transcript(await turnsOf(client, threadId))).toEqual(["a", "re:a", "left", "re:left"]);
});

test("a fork can end with a given turn or just before one", async () => {
  const { client, model } = await openScenario({ script: echo });
  const { threadId, turnIds } = await seed(client, ["a", "b", "c"]);
  const fork = async (cut) => (await client.call("thread/fork", { threadId, ...cut })).thread;
  expect(idsOf((await fork({ lastTurnId: turnIds[1] })).turns)).toEqual(turnIds.slice(0, 2));
  expect((await fork({ beforeTurnId: turnIds[0] })).turns).toEqual([]);
  await client.turn((await fork({ beforeTurnId: turnIds[1] })).id, "d");
  expect(heard(model, ["a", "b", "c", "d"])).toEqual(["a", "d"]);
  await refused(fork({ lastTurnId: UNKNOWN_ID }), /turn not found/);
  await refused(fork({ lastTurnId: turnIds[0], beforeTurnId: turnIds[1] }), /combined/);
});

test("a fork taken in mid-turn holds that turn as interrupted while the source finishes it", async () => {
  const { script, release } = releasableEcho();
  const { client, model } = await openScenario({ script });
  const { threadId } = await seed(client, ["a"]);
  const turnId = await hold(client, threadId);
  await refused(client.call("thread/fork", { threadId, lastTurnId: turnId }), /progress/);
  const { thread: fork } = await client.call("thread/fork", { threadId });
  expect([fork.status.type, fork.turns.map(({ status }) => status)]).toEqual(["idle", ["completed", "interrupted"]]);
  release();
  expect((await client.waitFor("turn/completed", ({ turn }) => turn.id === turnId)).turn.status).toBe("completed");
  await client.turn(fork.id, "b");
  expect(heard(model, ["a", "hold", "re:hold", "b"])).toEqual(["a", "hold", "b"]);
  expect(JSON.stringify(model.requests.at(-1).input)).toMatch(/<turn_aborted>/);
});

test("an ephemeral fork knows the source's history and is never stored", async () => {
  const { client, model, restart } = await openScenario({ script: echo });
  const { threadId } = await seed(client, ["a"]);
  const { thread: fork } = await client.call("thread/fork", { threadId, ephemeral: true, excludeTurns: true });
  expect([fork.ephemeral, fork.path, fork.forkedFromId, fork.turns]).toEqual([true, null, threadId, []]);
  await client.turn(fork.id, "aside");
  expect(heard(model, ["a", "re:a", "aside"])).toEqual(["a", "re:a", "aside"]);
  const next = await restart();
  expect(await listed(next)).toEqual([threadId]);
  expect(transcript(await turnsOf(next, threadId))).toEqual(["a", "re:a"]);
});

test("thread/list pages newest first, and sorts by creation or by last activity", async () => {
  const { client } = await openScenario();
  const [a, b, c] = [await seed(client, ["a"]), await seed(client, ["b"]), await seed(client, ["c"])].map(
    ({ threadId }) => threadId,
  );
  await client.turn(a, "again");
  expect((await pages(client, "thread/list", { limit: 2 })).map(idsOf)).toEqual([[c, b], [a]]);
  expect((await pages(client, "thread/list", { limit: 1, sortDirection: "asc" })).map(idsOf)).toEqual([[a], [b], [c]]);
  for (const sortKey of ["updated_at", "recency_at"]) expect(await listed(client, { sortKey })).toEqual([a, c, b]);
  await refused(listed(client, { cursor: "junk" }), /cursor/);
});

test("thread/list filters by cwd, title, provider, source and id", async () => {
  const { client, site } = await openScenario();
  const here = (await seed(client, ["Apples", "later pears"])).threadId;
  const there = (await seed(client, ["Plums"], { cwd: site.root })).threadId;
  await client.call("thread/name/set", { threadId: there, name: "Orchard" });
  const cases = [
    [{ cwd: site.root }, [there]],
    [{ cwd: [site.cwd, join(site.root, "other")] }, [here]],
    [{ searchTerm: "Appl" }, [here]],
    [{ searchTerm: "Orchard" }, [there]],
    [{ searchTerm: "pears" }, []],
    [{ modelProviders: ["other"] }, []],
    [{ modelProviders: [] }, [there, here]],
    [{ sourceKinds: ["exec"] }, []],
    [{ includedThreadIds: [here] }, [here]],
    [{ includedThreadIds: [] }, []],
    [{ excludedThreadIds: [there], limit: 1 }, [here]],
  ];
  for (const [filter, expected] of cases)
    expect(await listed(client, filter), JSON.stringify(filter)).toEqual(expected);
});

const withTool = (request) => (trailingOutputs(request).length ? [say("final")] : [say("interim"), call("lookup", {})]);
const answerTool = () => ({ success: true, contentItems: [{ type: "inputText", text: "found" }] });

test("thread/turns/list pages newest first, with a summary, all or none of each turn's items", async () => {
  const { client } = await openScenario({ script: withTool });
  client.onRequest = answerTool;
  const { threadId, turnIds } = await seed(client, ["a", "b", "c"], { dynamicTools: [dynamicTool("lookup")] });
  expect((await pages(client, "thread/turns/list", { threadId, limit: 2 })).map(idsOf)).toEqual([
    [turnIds[2], turnIds[1]],
    [turnIds[0]],
  ]);
  const newest = async (itemsView) =>
    (await client.call("thread/turns/list", { threadId, limit: 1, itemsView })).data.map((turn) => [
      turn.itemsView,
      transcript([turn]),
    ])[0];
  expect(await newest()).toEqual(["summary", ["c", "final"]]);
  expect(await newest("full")).toEqual(["full", ["c", "interim", "dynamicToolCall", "final"]]);
  expect(await newest("notLoaded")).toEqual(["notLoaded", []]);
  await refused(client.call("thread/turns/list", { threadId, cursor: "junk" }), /cursor/);
});

test("thread/items/list pages oldest first through the items that were streamed, under the same ids", async () => {
  const { client, restart } = await openScenario({ script: withTool });
  client.onRequest = answerTool;
  const { threadId, turnIds } = await seed(client, ["a", "b"], { dynamicTools: [dynamicTool("lookup")] });
  const brief = ({ turnId, item }) => [turnId, item.id, textOf(item)];
  const streamed = client.seen("item/completed").map(brief);
  const next = await restart();
  expect((await pages(next, "thread/items/list", { threadId, limit: 3 })).flat().map(brief)).toEqual(streamed);
  const { data } = await next.call("thread/items/list", { threadId, turnId: turnIds[0], sortDirection: "desc" });
  expect(data.map(brief)).toEqual(streamed.slice(0, 4).reverse());
});

test("a name is trimmed, git metadata is patched field by field, and both are kept", async () => {
  const { client, restart } = await openScenario();
  const { threadId } = await seed(client, ["a"]);
  await refused(client.call("thread/name/set", { threadId, name: "  " }), /empty/);
  expect(await client.call("thread/name/set", { threadId, name: " Plan " })).toEqual({});
  expect(await client.waitFor("thread/name/updated")).toEqual({ threadId, threadName: "Plan" });
  const patch = async (gitInfo) => (await client.call("thread/metadata/update", { threadId, gitInfo })).thread.gitInfo;
  await refused(patch({}), /at least one/);
  await refused(patch({ branch: "" }), /empty/);
  expect(await patch({ branch: "main", sha: "abc" })).toEqual({ sha: "abc", branch: "main", originUrl: null });
  await patch({ sha: null });
  const [stored] = (await (await restart()).call("thread/list")).data;
  expect([stored.name, stored.preview, stored.gitInfo]).toEqual([
    "Plan",
    "a",
    { sha: null, branch: "main", originUrl: null },
  ]);
});

test("thread/revert drops a turn and all later ones, from the model's view and from storage", async () => {
  const { client, model, restart } = await openScenario({ script: echo });
  const { threadId, turnIds } = await seed(client, ["a", "b", "c"]);
  await refused(client.call("thread/revert", { threadId, beforeTurnId: UNKNOWN_ID }), /turn not found/);
  const { thread } = await client.call("thread/revert", { threadId, beforeTurnId: turnIds[1] });
  expect([thread.id, thread.turns]).toEqual([threadId, []]);
  expect(await client.waitFor("thread/reverted")).toEqual({ threadId });
  await client.turn(threadId, "d");
  expect(heard(model, ["a", "b", "re:b", "c", "d"])).toEqual(["a", "d"]);
  expect(transcript(await turnsOf(await restart(), threadId))).toEqual(["a", "re:a", "d", "re:d"]);
});

test("injected items reach the model, survive a restart and start no turn", async () => {
  const { client, model, restart } = await openScenario({ script: echo });
  const { threadId } = await seed(client, ["a"]);
  await refused(client.call("thread/inject_items", { threadId, items: [] }), /empty/);
  await refused(
    client.call("thread/inject_items", { threadId, items: [assistantItem("spoiled"), { nonsense: 1 }] }),
    /items/,
  );
  expect(await client.call("thread/inject_items", { threadId, items: [assistantItem("injected")] })).toEqual({});
  const next = await restart();
  await next.call("thread/resume", { threadId });
  await next.turn(threadId, "b");
  expect(heard(model, ["a", "re:a", "spoiled", "injected", "b"])).toEqual(["a", "re:a", "injected", "b"]);
  expect(transcript(await turnsOf(next, threadId))).toEqual(["a", "re:a", "b", "re:b"]);
  expect(model.requests).toHaveLength(2);
});

test("thread/search finds words in any message, whatever their case", async () => {
  const { client } = await openScenario({ script: echo });
  const first = (await seed(client, ["opening", "a quince here"])).threadId;
  const second = (await seed(client, ["medlar"])).threadId;
  const search = async (searchTerm, extra) => (await client.call("thread/search", { searchTerm, ...extra })).data;
  const [hit, ...rest] = await search("QUINCE");
  expect([hit.thread.id, rest]).toEqual([first, []]);
  expect(hit.snippet).toMatch(/quince/);
  expect((await search("re:medlar")).map(({ thread }) => thread.id)).toEqual([second]);
  await client.call("thread/archive", { threadId: first });
  expect([(await search("quince")).length, (await search("quince", { archived: true })).length]).toEqual([0, 1]);
  await refused(search("  "), /searchTerm/);
});
