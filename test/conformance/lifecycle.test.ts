// The handshake, starting threads, unloading, archiving and deleting them, and projects.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { call, say, trailingOutputs } from "../../src/testing/index.ts";
import { echo } from "../support/site.ts";
import { writeFiles } from "../tools/support.ts";
import { openScenario, refused } from "./scenario.ts";
import {
  dynamicTool,
  heard,
  listed,
  loaded,
  pages,
  readThread,
  seed,
  transcript,
  turnsOf,
  UNKNOWN_ID,
} from "./threads.ts";

const gitInit = (cwd) => execFileSync("git", ["init", "-q"], { cwd });

test("initialize must come first, and only once", async () => {
  const { client, site } = await openScenario({ initialize: false });
  await refused(client.call("thread/list"), /not initialized/i);
  await refused(client.call("initialize", {}), /clientInfo/);
  await refused(client.call("initialize", { clientInfo: { name: "two\nlines", version: "1" } }), /clientInfo\.name/);
  const hello = await client.initialize();
  expect(hello.userAgent).toMatch(/^test\//);
  expect(hello.codexHome).toBe(site.home);
  expect(hello.platformFamily).toBe("unix");
  await refused(client.initialize(), /already initialized/i);
  expect(await loaded(client)).toEqual([]);
});

test("bad requests are refused, stray lines are survived and string ids are echoed", async () => {
  const { client } = await openScenario();
  await refused(client.call("no/such/method"), /no\/such\/method/);
  await refused(client.call("thread/read", {}), /threadId/);
  await refused(client.call("thread/read", { threadId: "junk" }), /invalid/i);
  await refused(client.start({ sandbox: "roomy" }));
  client.process.stdin.write("not json\n[]\n{}\n\n");
  client.send({ method: "no/such/notification" });
  client.send({ id: 9999, result: {} });
  const reply = new Promise((resolve) => client.listen((message) => message.id === "abc" && resolve(message)));
  client.send({ jsonrpc: "2.0", id: "abc", method: "thread/start", params: { fieldFromTheFuture: 1 } });
  expect((await reply).result.thread.id).toBeTruthy();
});

test("experimental methods and fields need the experimentalApi capability", async () => {
  const { client } = await openScenario({ initialize: false });
  await client.initialize(null);
  await refused(client.call("project/list"), /experimentalApi/);
  const gated = {
    dynamicTools: [],
    environments: [],
    historyMode: "paginated",
    permissions: ":workspace",
    projectId: "p",
    experimentalRawEvents: true,
    allowProviderModelFallback: true,
  };
  for (const [field, value] of Object.entries(gated))
    await refused(client.start({ [field]: value }), new RegExp(`${field}.*experimentalApi`));
  await client.start({ permissions: null, experimentalRawEvents: false });
});

test("optOutNotificationMethods silences exact method names only", async () => {
  const { client } = await openScenario({ initialize: false });
  await client.initialize({
    experimentalApi: false,
    optOutNotificationMethods: ["thread/started", "item/agentMessage/delta", "item/*", "turn"],
  });
  await seed(client, ["hi"]);
  expect(client.seen("thread/started")).toEqual([]);
  expect(client.seen("item/agentMessage/delta")).toEqual([]);
  expect(client.seen("item/completed")).toHaveLength(2);
  expect(client.seen("turn/started")).toHaveLength(1);
});

test("thread/start answers with the defaults, then announces the thread", async () => {
  const { client, site } = await openScenario();
  const { thread, ...settings } = await client.call("thread/start");
  expect(settings).toMatchObject({
    model: "scripted",
    modelProvider: "scripted",
    serviceTier: null,
    reasoningEffort: null,
    cwd: site.cwd,
    runtimeWorkspaceRoots: [site.cwd],
  });
  expect(settings).toMatchObject({
    instructionSources: [],
    approvalPolicy: "on-request",
    approvalsReviewer: "user",
    sandbox: { type: "readOnly", networkAccess: false },
  });
  expect(thread).toMatchObject({
    sessionId: thread.id,
    forkedFromId: null,
    preview: "",
    name: null,
    ephemeral: false,
    historyMode: "paginated",
    status: { type: "idle" },
    cwd: site.cwd,
    turns: [],
  });
  expect(thread.id).toMatch(/^[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}$/);
  expect(Number.isInteger(thread.createdAt) && Math.abs(thread.createdAt - Date.now() / 1000) < 60).toBeTruthy();
  expect((await client.waitFor("thread/started")).thread).toEqual(thread);
  expect(client.log.findIndex((m) => m.result?.thread)).toBeLessThan(
    client.log.findIndex((m) => m.method === "thread/started"),
  );
});

test("typed fields outrank config overrides, which outrank config.toml, for that thread alone", async () => {
  const { client, model, site } = await openScenario({ top: 'model_reasoning_effort = "low"' });
  const config = {
    model: "from-config",
    model_reasoning_effort: "high",
    sandbox_mode: "workspace-write",
    "sandbox_workspace_write.network_access": true,
  };
  const started = await client.call("thread/start", { model: "typed", approvalPolicy: "never", cwd: "sub", config });
  expect([started.model, started.reasoningEffort, started.approvalPolicy, started.cwd]).toEqual([
    "typed",
    "high",
    "never",
    join(site.cwd, "sub"),
  ]);
  expect([started.sandbox.type, started.sandbox.networkAccess]).toEqual(["workspaceWrite", true]);
  await client.turn(started.thread.id, "hi");
  expect([model.requests[0].model, model.requests[0].reasoning.effort]).toEqual(["typed", "high"]);
  const plain = await client.call("thread/start");
  expect([plain.model, plain.reasoningEffort, plain.sandbox.type]).toEqual(["scripted", "low", "readOnly"]);
});

test("a refused thread/start leaves no thread behind", async () => {
  const { client, site } = await openScenario();
  await refused(client.start({ sandbox: "read-only", permissions: ":workspace" }), /permissions.*sandbox/);
  await refused(client.start({ permissions: "undefined-profile" }), /permissions/);
  await refused(client.start({ modelProvider: "nowhere" }), /nowhere/);
  await refused(client.start({ config: { sandbox_mode: "roomy" } }), /sandbox_mode/);
  await refused(client.start({ projectId: "" }), /empty/);
  await refused(client.start({ projectId: UNKNOWN_ID }), /project not found/);
  await refused(client.start({ runtimeWorkspaceRoots: ["relative"] }), /absolute/);
  await refused(client.start({ environments: [{ environmentId: "elsewhere", cwd: site.cwd }] }), /elsewhere/);
  expect([await loaded(client), await listed(client), client.seen("thread/started")]).toEqual([[], [], []]);
});

test("built-in permission profiles are reported with their sandbox", async () => {
  const { client } = await openScenario();
  for (const [permissions, type] of [
    [":read-only", "readOnly"],
    [":workspace", "workspaceWrite"],
    [":danger-full-access", "dangerFullAccess"],
  ]) {
    const started = await client.call("thread/start", { permissions });
    expect([started.activePermissionProfile.id, started.sandbox.type]).toEqual([permissions, type]);
  }
  expect((await client.call("thread/start", { sandbox: "workspace-write" })).activePermissionProfile).toBe(null);
});

test("dynamic tools are checked when the thread starts", async () => {
  const { client, model } = await openScenario();
  const namespace = (name, tools) => ({ type: "namespace", name, description: "Some tools.", tools });
  const bad = [
    [[dynamicTool("")], /empty/],
    [[dynamicTool("a b")], /name/],
    [[dynamicTool("a".repeat(129))], /128/],
    [[dynamicTool("mcp__x")], /reserved/],
    [[dynamicTool("twin"), dynamicTool("twin")], /duplicate/],
    [[dynamicTool("lazy", { deferLoading: true })], /namespace/],
    [[dynamicTool("odd", { inputSchema: { type: "null" } })], /schema/i],
    [[namespace("functions", [dynamicTool("a")])], /reserved/],
    [[namespace("hollow", [])], /at least one/],
  ];
  for (const [dynamicTools, message] of bad) await refused(client.start({ dynamicTools }), message);
  await seed(client, ["hi"], { dynamicTools: [dynamicTool("lookup"), namespace("crm", [dynamicTool("lookup")])] });
  expect(model.requests[0].tools.some(({ name }) => name === "lookup")).toBe(true);
});

test("omitted environments select the local one, and an empty list runs no commands", async () => {
  const { client, model, site } = await openScenario({
    script: (request) =>
      trailingOutputs(request).length ? [say("done")] : [call("exec_command", { cmd: "echo ran-$((40+2))" })],
  });
  const params = { sandbox: "danger-full-access", approvalPolicy: "never" };
  const output = () => JSON.stringify(trailingOutputs(model.requests.at(-1)));
  const local = (await client.call("thread/start", params)).thread;
  expect(local.environments).toEqual([{ environmentId: "local", cwd: site.cwd, runtimeWorkspaceRoots: [site.cwd] }]);
  await client.turn(local.id, "go");
  expect(output()).toMatch(/ran-42/);
  const none = (await client.call("thread/start", { ...params, environments: [] })).thread;
  expect(none.environments).toEqual([]);
  expect((await client.turn(none.id, "go")).status).toBe("completed");
  expect(output()).not.toMatch(/ran-42/);
});

test("an omitted serviceTier inherits the configured one, and null clears it", async () => {
  const { client, model } = await openScenario({ top: 'service_tier = "flex"' });
  const inherited = await client.call("thread/start");
  const cleared = await client.call("thread/start", { serviceTier: null });
  expect([inherited.serviceTier, cleared.serviceTier]).toEqual(["flex", "default"]);
  for (const { thread } of [inherited, cleared]) await client.turn(thread.id, "hi");
  expect(model.requests.map((request) => request.service_tier)).toEqual(["flex", undefined]);
});

test("labels given at the start are kept, and fallback does not replace a custom provider's model", async () => {
  const { client, restart } = await openScenario();
  const params = {
    threadSource: "nightly",
    sessionStartSource: "clear",
    historyMode: "legacy",
    model: "unlisted",
    allowProviderModelFallback: true,
  };
  const { thread, model } = await client.call("thread/start", params);
  expect([thread.threadSource, thread.historyMode, thread.originator, model]).toEqual([
    "nightly",
    "legacy",
    "test",
    "unlisted",
  ]);
  await client.turn(thread.id, "hi");
  const { thread: stored } = await (await restart()).call("thread/resume", { threadId: thread.id });
  expect([stored.threadSource, stored.historyMode]).toEqual(["nightly", "legacy"]);
});

test("AGENTS.md files from the home and from the repository root down to cwd reach the model, in order", async () => {
  const { client, model, site } = await openScenario();
  const used = {
    "home/AGENTS.md": "doc-home",
    "work/AGENTS.md": "doc-root",
    "work/sub/AGENTS.override.md": "doc-override",
  };
  writeFiles(site.root, {
    ...used,
    "AGENTS.md": "doc-above",
    "work/sub/AGENTS.md": "doc-shadowed",
    "work/sub/deep/AGENTS.md": "doc-below",
  });
  gitInit(site.cwd);
  const started = await client.call("thread/start", {
    cwd: join(site.cwd, "sub"),
    baseInstructions: "given-base",
    developerInstructions: "given-developer",
  });
  expect(started.instructionSources).toEqual(Object.keys(used).map((name) => join(site.root, name)));
  await client.turn(started.thread.id, "hi");
  const sent = JSON.stringify(model.requests[0]);
  expect(sent.match(/doc-(home|root|override|above|shadowed|below)/g)).toEqual(Object.values(used));
  expect(sent).toMatch(/given-base/);
  expect(sent).toMatch(/given-developer/);
});

test("starting with write access trusts the repository for good, and only then is its config read", async () => {
  const { client, site, restart } = await openScenario();
  writeFiles(site.root, { "work/.codex/config.toml": 'model_reasoning_effort = "high"\n', "work/sub/file": "" });
  gitInit(site.cwd);
  const cwd = join(site.cwd, "sub");
  expect((await client.call("thread/start", { cwd, sandbox: "read-only" })).reasoningEffort).toBe(null);
  expect((await client.call("thread/start", { cwd })).sandbox.type).toBe("readOnly");
  expect((await client.call("thread/start", { cwd, sandbox: "workspace-write" })).reasoningEffort).toBe("high");
  const later = await (await restart()).call("thread/start", { cwd: site.cwd });
  expect([later.reasoningEffort, later.sandbox.type]).toEqual(["high", "workspaceWrite"]);
});

test("config.toml is read afresh for each new thread", async () => {
  const { client, site } = await openScenario();
  const original = readFileSync(join(site.home, "config.toml"), "utf8");
  await client.start();
  writeFiles(site.root, { "home/config.toml": `${original}\n[[[` });
  await refused(client.start(), /config/);
  writeFiles(site.root, { "home/config.toml": original.replace('model = "scripted"', 'model = "edited"') });
  expect((await client.call("thread/start")).model).toBe("edited");
});

test("raw model items go only to threads that asked for them", async () => {
  const { client } = await openScenario();
  await seed(client, ["hi"]);
  const { threadId } = await seed(client, ["hi"], { experimentalRawEvents: true });
  const events = client.seen("rawResponseItem/completed");
  expect(events.every((event) => event.threadId === threadId)).toBe(true);
  expect(events.find(({ item }) => item.role === "assistant").item.content[0].text).toBe("ok");
});

test("an ephemeral thread remembers its turns, but refuses what needs storage and is gone after a restart", async () => {
  const { client, model, restart } = await openScenario({ script: echo });
  const { threadId } = await seed(client, ["a", "b"], { ephemeral: true });
  expect(heard(model, ["a", "re:a", "b"])).toEqual(["a", "re:a", "b"]);
  const thread = await readThread(client, threadId);
  expect([thread.ephemeral, thread.path]).toEqual([true, null]);
  expect([await loaded(client), await listed(client)]).toEqual([[threadId], []]);
  await refused(client.call("thread/read", { threadId, includeTurns: true }), /ephemeral/);
  await refused(client.call("thread/turns/list", { threadId }), /ephemeral/);
  await refused(client.call("thread/name/set", { threadId, name: "n" }), /ephemeral/);
  await refused(client.call("thread/metadata/update", { threadId, gitInfo: { branch: "b" } }), /ephemeral/);
  await refused(client.call("thread/archive", { threadId }));
  await refused((await restart()).call("thread/resume", { threadId }));
});

test("a thread is listed only once it has a user message", async () => {
  const { client } = await openScenario();
  const threadId = await client.start();
  expect([await loaded(client), await listed(client)]).toEqual([[threadId], []]);
  expect((await readThread(client, threadId)).status.type).toBe("idle");
  await client.turn(threadId, "first words");
  await client.turn(threadId, "later words");
  const { data } = await client.call("thread/list");
  expect(data.map((thread) => [thread.id, thread.preview, thread.status.type, thread.turns])).toEqual([
    [threadId, "first words", "idle", []],
  ]);
});

test("threads started at once are distinct, and thread/loaded/list pages through them in id order", async () => {
  const { client } = await openScenario();
  const ids = (await Promise.all(Array.from({ length: 5 }, () => client.start()))).sort();
  expect(new Set(ids).size).toBe(5);
  expect(await pages(client, "thread/loaded/list", { limit: 2 })).toEqual([
    ids.slice(0, 2),
    ids.slice(2, 4),
    ids.slice(4),
  ]);
});

test("an unsubscribed thread stays loaded for a while and sends no turn events until it is resumed", async () => {
  const { client } = await openScenario({ script: echo });
  const { threadId } = await seed(client, ["a"]);
  const unsubscribe = async (id) => (await client.call("thread/unsubscribe", { threadId: id })).status;
  expect([await unsubscribe(threadId), await unsubscribe(threadId), await unsubscribe(UNKNOWN_ID)]).toEqual([
    "unsubscribed",
    "notSubscribed",
    "notLoaded",
  ]);
  expect(await loaded(client)).toEqual([threadId]);
  client.log.length = 0;
  await client.call("turn/start", { threadId, input: [{ type: "text", text: "unheard" }] });
  await client.waitFor("thread/status/changed", ({ status }) => status.type === "active");
  await client.waitFor("thread/status/changed", ({ status }) => status.type === "idle");
  expect([client.seen("turn/started"), client.seen("item/completed")]).toEqual([[], []]);
  await client.call("thread/resume", { threadId });
  expect((await client.turn(threadId, "b")).status).toBe("completed");
});

test("after the unload delay a thread closes, and takes turns again only once resumed", async () => {
  const { client, model } = await openScenario({ script: echo, top: "thread_unload_delay_secs = 0" });
  const { threadId } = await seed(client, ["a"]);
  await client.call("thread/unsubscribe", { threadId });
  expect(await client.waitFor("thread/closed")).toEqual({ threadId });
  expect(client.seen("thread/status/changed").at(-1).status.type).toBe("notLoaded");
  expect([await loaded(client), await listed(client)]).toEqual([[], [threadId]]);
  await refused(client.turn(threadId, "early"), /not found/);
  await client.call("thread/resume", { threadId });
  await client.turn(threadId, "b");
  expect(heard(model, ["a", "re:a", "early", "b"])).toEqual(["a", "re:a", "b"]);
});

test("an archived thread is unloaded and readable, and resumes only after thread/unarchive", async () => {
  const { client } = await openScenario({ script: echo });
  const { threadId } = await seed(client, ["a"]);
  expect(await client.call("thread/archive", { threadId })).toEqual({});
  expect(await client.waitFor("thread/archived")).toEqual({ threadId });
  expect([await loaded(client), await listed(client), await listed(client, { archived: true })]).toEqual([
    [],
    [],
    [threadId],
  ]);
  expect(transcript(await turnsOf(client, threadId))).toEqual(["a", "re:a"]);
  await refused(client.call("thread/resume", { threadId }), /archived/);
  await refused(client.call("thread/archive", { threadId }));
  expect((await client.call("thread/unarchive", { threadId })).thread.status.type).toBe("notLoaded");
  expect(await client.waitFor("thread/unarchived")).toEqual({ threadId });
  await refused(client.call("thread/unarchive", { threadId }));
  expect([await listed(client), await listed(client, { archived: true })]).toEqual([[threadId], []]);
  await client.call("thread/resume", { threadId });
  expect((await client.turn(threadId, "b")).status).toBe("completed");
});

test("a deleted thread is gone for good, whether it was loaded or archived", async () => {
  const { client, restart } = await openScenario();
  const [live, archived, kept] = [await seed(client, ["a"]), await seed(client, ["b"]), await seed(client, ["c"])].map(
    ({ threadId }) => threadId,
  );
  await client.call("thread/archive", { threadId: archived });
  for (const threadId of [live, archived]) {
    expect(await client.call("thread/delete", { threadId })).toEqual({});
    await client.waitFor("thread/deleted", (event) => event.threadId === threadId);
  }
  expect(await loaded(client)).toEqual([kept]);
  const next = await restart();
  expect([await listed(next), await listed(next, { archived: true })]).toEqual([[kept], []]);
  for (const method of ["read", "resume", "fork", "archive", "delete"])
    await refused(next.call(`thread/${method}`, { threadId: live }), new RegExp(live));
});

test("projects are created once per idempotency key, updated, reordered and kept", async () => {
  const { client, site, restart } = await openScenario();
  const create = async (name, idempotencyKey) =>
    (await client.call("project/create", { name, idempotencyKey, roots: [{ path: site.cwd }] })).project;
  const first = await create(" First ", "k1");
  expect([first.name, first.roots, first.metadata, first.recencyAt]).toEqual(["First", [{ path: site.cwd }], {}, null]);
  expect(await create("Repeat", "k1")).toEqual(first);
  const second = await create("Second", "k2");
  await refused(create("", "k3"), /name/, -32602);
  await refused(client.call("project/read", { projectId: UNKNOWN_ID }), /not found/, -32602);
  await client.call("project/update", { projectId: first.id, name: "Renamed", metadata: { team: "a" } });
  await client.call("project/move", { projectId: second.id, beforeProjectId: first.id });
  await client.waitFor(
    "project/changed",
    ({ projectId, changeType }) => projectId === second.id && changeType === "updated",
  );
  expect(client.seen("project/changed").map(({ changeType }) => changeType)).toEqual([
    "created",
    "created",
    "updated",
    "updated",
  ]);
  const stored = (await pages(await restart(), "project/list", { limit: 1 })).flat();
  expect(stored.map(({ name, metadata }) => [name, metadata])).toEqual([
    ["Second", {}],
    ["Renamed", { team: "a" }],
  ]);
});

test("threads join a project at the start or later, and outlive it", async () => {
  const { client } = await openScenario();
  const projectId = (await client.call("project/create", { name: "P", roots: [], idempotencyKey: "k" })).project.id;
  const member = (await seed(client, ["a"], { projectId })).threadId;
  const other = (await seed(client, ["b"])).threadId;
  expect([await listed(client, { projectId }), await listed(client, { projectId: null })]).toEqual([[member], [other]]);
  expect((await client.call("thread/metadata/update", { threadId: other, projectId })).thread.projectId).toBe(
    projectId,
  );
  expect((await client.waitFor("thread/project/updated", ({ threadId }) => threadId === other)).projectId).toBe(
    projectId,
  );
  expect((await client.call("thread/metadata/update", { threadId: other, projectId: "" })).thread.projectId).toBe(null);
  await client.call("project/delete", { projectId });
  await client.waitFor("thread/project/updated", (event) => event.threadId === member && event.projectId === null);
  expect(await listed(client, { projectId: null })).toEqual([other, member]);
});
