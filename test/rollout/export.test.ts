import { appendFileSync, readdirSync, statSync } from "node:fs";
import { dirname } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import type { ThreadItem } from "../../src/protocol/items.ts";
import { parseText } from "../../src/protocol/json-text.ts";
import type { LogEntry } from "../../src/protocol/log.ts";
import { textMessage } from "../../src/protocol/model-items.ts";
import type { ThreadRecord } from "../../src/protocol/thread.ts";
import { exportRollout } from "../../src/store/rollout/export.ts";
import { importRollout } from "../../src/store/rollout/import-rollout.ts";
import { threadIdOfPath } from "../../src/store/rollout/path.ts";
import { makeSite } from "../config/site.ts";
import { read } from "../tools/support.ts";
import { entriesOf, idOf, openHome, rolloutFile, shown, turn } from "./fixtures.ts";

const AT_MS = 1_790_000_000_123;

async function recordOf(serial: number): Promise<ThreadRecord> {
  const request = {
    sandbox: "workspace-write",
    effort: "high",
    baseInstructions: "base",
    config: { model_context_window: 9 },
  } as const;
  const { settings } = await makeSite().loader.resolve(request);
  const id = idOf(serial);
  const times = { createdAtMs: AT_MS, updatedAtMs: AT_MS, recencyAtMs: AT_MS };
  const gitInfo = { sha: null, branch: "main", originUrl: null };
  const labels = {
    source: "appServer",
    threadSource: "nightly",
    originator: "test",
    historyMode: "legacy",
    name: "Name",
    preview: "",
  } as const;
  return {
    id,
    sessionId: id,
    forkedFromId: null,
    ephemeral: false,
    agent: null,
    projectId: null,
    archived: false,
    usage: null,
    gitInfo,
    settings,
    ...labels,
    ...times,
  };
}

const itemsWith = (text: string): ThreadItem[] => [
  {
    type: "userMessage",
    id: "1",
    clientId: "c",
    content: [
      { type: "text", text, text_elements: [] },
      { type: "image", url: "data:image/png;base64,AAAA" },
      { type: "localImage", path: "/p.png" },
    ],
  },
  { type: "agentMessage", id: "2", text, phase: "final_answer", startedAtMs: AT_MS, completedAtMs: AT_MS + 1 },
  { type: "reasoning", id: "3", summary: [text], content: [] },
  {
    type: "commandExecution",
    id: "4",
    command: text,
    cwd: "/a b",
    processId: null,
    source: "unifiedExecStartup",
    status: "declined",
    commandActions: [{ type: "unknown", command: text }],
    aggregatedOutput: text,
    exitCode: null,
    durationMs: 1234,
  },
  {
    type: "fileChange",
    id: "5",
    status: "completed",
    changes: [
      { path: "/a", kind: { type: "add" }, diff: text },
      { path: "/b", kind: { type: "update", move_path: null }, diff: text },
    ],
  },
  {
    type: "mcpToolCall",
    id: "6",
    server: "s",
    tool: "t",
    status: "failed",
    arguments: { snake_key: text },
    result: null,
    error: { message: text },
    durationMs: null,
  },
  {
    type: "dynamicToolCall",
    id: "7",
    namespace: null,
    tool: "t",
    arguments: {},
    status: "completed",
    contentItems: [{ type: "inputText", text }],
    success: true,
    durationMs: 1,
  },
  {
    type: "collabAgentToolCall",
    id: "8",
    tool: "closeAgent",
    status: "completed",
    senderThreadId: idOf(1),
    receiverThreadIds: [idOf(2)],
    prompt: null,
    agentsStates: { [idOf(2)]: { status: "completed", message: text } },
  },
  { type: "subAgentActivity", id: "9", kind: "started", agentThreadId: idOf(2), agentPath: "/root/a" },
  { type: "imageView", id: "10", path: "/p#1.png" },
  { type: "contextCompaction", id: "11" },
];

function turnWith(turnId: string, status: "completed" | "interrupted" | "failed", entries: LogEntry[]): LogEntry[] {
  const error =
    status === "failed"
      ? { message: "no", codexErrorInfo: "usageLimitExceeded" as const, additionalDetails: "why" }
      : null;
  return [
    { kind: "turnStarted", turnId, atMs: AT_MS },
    ...entries,
    { kind: "turnEnded", turnId, atMs: AT_MS + 5, status, error },
  ];
}

const counts = {
  totalTokens: 3,
  inputTokens: 2,
  cachedInputTokens: 1,
  cacheWriteInputTokens: 0,
  outputTokens: 1,
  reasoningOutputTokens: 0,
};

const entriesWith = (turnId: string, text: string): LogEntry[] => [
  ...itemsWith(text).map((item): LogEntry => ({ kind: "item", turnId, item })),
  { kind: "model", item: textMessage("user", text) },
  { kind: "model", item: textMessage("user", "<environment_context> typed by a user") },
  { kind: "model", item: { type: "function_call", call_id: "c", name: "f", arguments: text } },
  { kind: "context", items: [textMessage("developer", text), textMessage("user", "surroundings")] },
  { kind: "context", items: [] },
  { kind: "model", item: { type: "Injected" } as never },
  { kind: "model", item: { type: "function_call", call_id: "d", name: "f", arguments: "" }, sameReply: true },
  ...["c", "d"].map(
    (call_id): LogEntry => ({ kind: "model", item: { type: "function_call_output", call_id, output: text } }),
  ),
  { kind: "context", section: "surroundings", items: [textMessage("user", text)] },
  { kind: "compacted" },
  { kind: "usage", turnId, usage: { total: counts, last: counts, modelContextWindow: null }, spent: 3 },
];

test("any history, with its record, comes back from its export unchanged", async () => {
  const [from, to] = [await openHome(), await openHome()];
  const template = await recordOf(0);
  const turns = fc.array(
    fc.record({
      status: fc.constantFrom("completed", "interrupted", "failed"),
      text: fc.oneof(fc.string({ unit: "binary" }), fc.string(), fc.constant("a\u2028b\r\n\\ud800 ${")),
      picks: fc.array(fc.nat(entriesWith("", "").length - 1)),
    }),
    { maxLength: 4 },
  );
  let serial = 0;
  await fc.assert(
    fc.asyncProperty(turns, async (plan) => {
      const id = idOf(++serial);
      const entries = plan.flatMap(({ status, text, picks }, index) =>
        turnWith(
          `t${index}`,
          status,
          picks.map((pick) => entriesWith(`t${index}`, text)[pick]!),
        ),
      );
      await from.store.create({ record: { ...template, id, sessionId: id }, entries });
      await importRollout(to.store, await exportRollout(from.store, from.home, id));
      expect(await entriesOf(to.store, id)).toEqual(entries);
      expect(await to.store.read(id)).toEqual(await from.store.read(id));
    }),
    { seed: 7, numRuns: 60 },
  );
});

test("Codex's own fields carry every type of item, and the settings", async () => {
  const [from, to] = [await openHome(), await openHome()];
  const items = itemsWith("echo 'a b'");
  await from.store.create({
    record: await recordOf(1),
    entries: turnWith(
      "t",
      "completed",
      items.map((item) => ({ kind: "item", turnId: "t", item })),
    ),
  });
  const lines = read(await exportRollout(from.store, from.home, idOf(1)))
    .trim()
    .split("\n");
  await importRollout(
    to.store,
    rolloutFile(lines.map((line) => JSON.stringify({ ...JSON.parse(line), heddle: undefined })).join("\n")),
  );
  expect(parseText(await to.store.items(idOf(1), {})).data.map(({ item }) => item)).toEqual(items);
  expect((await to.store.read(idOf(1)))!.settings).toEqual({
    ...(await from.store.read(idOf(1)))!.settings,
    configOverrides: {},
  });
});

test("Codex is shown tool outputs after their reply and in call order, however they finished", async () => {
  const { store, home } = await openHome();
  const call = (call_id: string): LogEntry => ({
    kind: "model",
    item: { type: "function_call", call_id, name: "f", arguments: "" },
    sameReply: true,
  });
  const output = (call_id: string): LogEntry => ({
    kind: "model",
    item: { type: "function_call_output", call_id, output: "" },
  });
  await store.create({
    record: await recordOf(1),
    entries: [call("a"), call("b"), output("b"), call("c"), output("c"), output("a")],
  });
  const lines = read(await exportRollout(store, home, idOf(1)))
    .trim()
    .split("\n")
    .slice(1, -1);
  const order = lines
    .map((line) => JSON.parse(line).payload)
    .map((item) => ("output" in item ? item.call_id.toUpperCase() : item.call_id));
  expect(order.join("")).toBe("abcABC");
});

test("a fork's export is private, stands alone, and lies where its path leads back to it", async () => {
  const [from, to] = [await openHome(), await openHome()];
  const said = (text: string) =>
    turnWith(text, "completed", [{ kind: "item", turnId: text, item: itemsWith(text)[0]! }]);
  await from.store.create({ record: await recordOf(1), entries: said("a") });
  const base = await from.store.forkPoint(idOf(1), { type: "now" });
  await from.store.create({ record: { ...(await recordOf(2)), forkedFromId: idOf(1) }, base, entries: said("b") });
  const path = await exportRollout(from.store, from.home, idOf(2));
  expect([statSync(path).mode & 0o777, threadIdOfPath(from.home, path), threadIdOfPath(to.home, path)]).toEqual([
    0o600,
    idOf(2),
    null,
  ]);
  expect(await shown(to.store, await importRollout(to.store, path))).toEqual(["a", "b"]);
  await expect(exportRollout(from.store, from.home, idOf(3))).rejects.toThrow(/no rollout found/);
});

test("exporting again replaces the file, but first sets aside one that Codex went on with", async () => {
  const { store, home } = await openHome();
  await store.create({ record: await recordOf(1) });
  await exportRollout(store, home, idOf(1));
  const path = await exportRollout(store, home, idOf(1));
  expect(readdirSync(dirname(path))).toHaveLength(1);
  appendFileSync(
    path,
    turn("by Codex")
      .map((line) => `${JSON.stringify(line)}\n`)
      .join(""),
  );
  await exportRollout(store, home, idOf(1));
  const kept = readdirSync(dirname(path)).find((name) => name.endsWith(".bak"))!;
  const other = await openHome();
  expect(await shown(other.store, await importRollout(other.store, `${dirname(path)}/${kept}`))).toEqual([
    "by Codex",
    "re:by Codex",
  ]);
});

test("a rollout neither gives away nor brings in overrides that hold keys or start programs, nor a worktree", async () => {
  const [from, to] = [await openHome(), await openHome()];
  const record = await recordOf(1);
  const configOverrides = { model: "mine", mcp_servers: { notes: { command: "notes", env: { KEY: "s3cret" } } } };
  const worktree = { path: "/a/tree", branch: "b", gitDir: "/a/git", repository: "/a", baseCommit: "c" };
  const agent = { tokenBudget: 7, outputSchema: null, worktree };
  await from.store.create({ record: { ...record, agent, settings: { ...record.settings, configOverrides } } });
  const [head, ...rest] = read(await exportRollout(from.store, from.home, idOf(1))).split("\n");
  expect(head).not.toMatch(/s3cret|\/a\/git/);

  const edited = JSON.parse(head!);
  edited.heddle.settings.configOverrides = configOverrides;
  edited.heddle.agent = agent;
  await importRollout(to.store, rolloutFile([JSON.stringify(edited), ...rest].join("\n")));
  const imported = (await to.store.read(idOf(1)))!;
  expect([imported.settings.configOverrides, imported.agent]).toEqual([
    { model: "mine" },
    { ...agent, worktree: null },
  ]);
});
