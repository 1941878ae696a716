import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { zstdCompressSync } from "node:zlib";
import Database from "better-sqlite3";
import { describe, expect, test } from "vitest";
import { importCodexHome } from "../../src/store/rollout/import-home.ts";
import { importRollout } from "../../src/store/rollout/import-rollout.ts";
import { databasePath } from "../../src/store/sqlite/open.ts";
import { read, scratchFolder, writeFiles } from "../tools/support.ts";
import {
  baseAt,
  event,
  fileName,
  heard,
  idOf,
  jsonl,
  LINES_PER_TURN,
  message,
  meta,
  openHome,
  rolloutFile,
  shown,
  turn,
  turnsOf,
} from "./fixtures.ts";

const TWO_TURNS = jsonl([meta(1), ...turn("a"), ...turn("b")]);
const WORDS = ["a", "re:a", "b", "re:b"];
const AFTER_ONE_TURN = 1 + LINES_PER_TURN;

function rowsIn(home: string, table: string) {
  const database = new Database(databasePath(home), { readonly: true });
  const count = database.prepare(`SELECT count(*) FROM ${table}`).pluck().get();
  database.close();
  return count;
}

const manyTurns = (count: number) => Array.from({ length: count }, (_, index) => turn(`t${index}`)).flat();

describe("one rollout", () => {
  test.each([
    ["as written", TWO_TURNS],
    ["with a byte order mark, CRLF and blank lines", `\ufeff${TWO_TURNS.replaceAll("\n", "\r\n\r\n")}`],
    ["with a torn last line", `${TWO_TURNS}{"timestamp":"20`],
    ["with a torn line that its writer went on from", TWO_TURNS.replace(/(task_complete.*\n)/, '$1{"timestamp":"20\n')],
    [
      "with lines from a newer Codex",
      jsonl([meta(1), { type: "novel", payload: 1 }, event("novel"), ...turn("a"), ...turn("b")]),
    ],
    ["compressed", zstdCompressSync(TWO_TURNS)],
    [
      "compressed in two frames",
      Buffer.concat([TWO_TURNS.slice(0, 99), TWO_TURNS.slice(99)].map((part) => zstdCompressSync(part))),
    ],
  ])("is read %s", async (_, content) => {
    const { store } = await openHome();
    const id = await importRollout(
      store,
      rolloutFile(content, fileName(1) + (typeof content === "string" ? "" : ".zst")),
    );
    expect([await shown(store, id), await heard(store, id)]).toEqual([WORDS, WORDS]);
    expect((await store.list({})).data).toMatchObject([{ id: idOf(1), preview: "a" }]);
    expect((await store.claim(id)).record.id).toBe(id);
  });

  test.each([
    ["is cut short", (line: string) => line.slice(0, 30), /:1000: the line is not JSON/],
    ["has the wrong shape", () => JSON.stringify(event("item_completed")), /:1000: turn_id/],
    [
      "is nested too deep",
      () => `{"type":"novel","payload":${"[".repeat(5000)}${"]".repeat(5000)}}`,
      /:1000: JSON may be nested/,
    ],
  ])("with a middle line that %s is refused by name and line, and leaves nothing", async (_, spoil, error) => {
    const { store, home } = await openHome();
    const lines = jsonl([meta(1), ...manyTurns(200)]).split("\n");
    const path = rolloutFile(lines.with(999, spoil(lines[999]!)).join("\n"));
    await expect(importRollout(store, path)).rejects.toThrow(new RegExp(fileName(1) + error.source));
    expect([rowsIn(home, "threads"), rowsIn(home, "entries")]).toEqual([0, 0]);
  });

  test("that is compressed and cut short is refused", async () => {
    const { store } = await openHome();
    const whole = zstdCompressSync(jsonl([meta(1), ...manyTurns(2000)]));
    const path = rolloutFile(whole.subarray(0, whole.length - 20), `${fileName(1)}.zst`);
    await expect(importRollout(store, path)).rejects.toThrow(/failed to load rollout.*unexpected end/);
  });

  test("with a last line that is whole but malformed is refused", async () => {
    const { store } = await openHome();
    await expect(importRollout(store, rolloutFile(TWO_TURNS.replace(/}\n$/, ",}\n")))).rejects.toThrow(/:13: /);
  });

  test("whose import is killed midway is not there, and the next import clears what is left", async () => {
    const { store, home } = await openHome();
    const path = rolloutFile(jsonl([meta(1), ...manyTurns(200)]));
    const script = `import { importRollout } from "./src/store/rollout/import-rollout.ts";
      import { openLocalStore } from "./src/store/sqlite/open.ts";
      const store = await openLocalStore(process.argv[1]);
      const append = (...given) => store.append(...given).then(() => process.kill(process.pid, "SIGKILL"));
      await importRollout({ ...store, append }, process.argv[2]);`;
    expect(await once(spawn(process.execPath, ["--eval", script, home, path]), "exit")).toEqual([null, "SIGKILL"]);
    expect(rowsIn(home, "entries")).toBeGreaterThan(0);
    expect([await store.read(idOf(1)), (await store.list({})).data]).toEqual([null, []]);
    await importRollout(store, path);
    expect([rowsIn(home, "threads"), rowsIn(home, "entries")]).toEqual([1, 200 * LINES_PER_TURN]);
  });

  test("imported twice at once is stored once", async () => {
    const { store, home } = await openHome();
    const path = rolloutFile(TWO_TURNS);
    await Promise.all([importRollout(store, path), importRollout(store, path)]);
    expect([rowsIn(home, "threads"), await shown(store, idOf(1))]).toEqual([1, WORDS]);
  });

  test("keeps compaction, failures and a turn that a crash left open", async () => {
    const { store } = await openHome();
    const error = { message: "no", codex_error_info: { http_connection_failed: { http_status_code: 503 } } };
    const lines = [
      meta(1),
      ...turn("a").slice(0, 3),
      ...turn("b").slice(0, 3),
      event("task_complete", { turn_id: "b", error }),
      { type: "compacted", payload: { replacement_history: [message("user", "summary").payload] } },
      ...turn("c").slice(0, 3),
    ];
    const id = await importRollout(store, rolloutFile(jsonl(lines)));
    expect(await turnsOf(store, id)).toMatchObject([
      { status: "interrupted" },
      { status: "failed", error: { codexErrorInfo: { httpConnectionFailed: { httpStatusCode: 503 } } } },
      { status: "interrupted" },
    ]);
    expect(await heard(store, id)).toEqual(["summary", "c"]);
  });

  test("in the legacy format gets turns even where it marks none, and its rollbacks apply", async () => {
    const { store } = await openHome();
    const exchange = (text: string) => [
      message("user", text),
      event("user_message", { message: text }),
      event("agent_reasoning", { text: "one" }),
      event("agent_reasoning", { text: "two" }),
      event("agent_message", { message: `re:${text}` }),
      message("assistant", `re:${text}`),
    ];
    const lines = [
      meta(1, { history_mode: "legacy" }),
      ...exchange("a"),
      ...exchange("undone"),
      event("thread_rolled_back", { num_turns: 1 }),
      ...exchange("b"),
    ];
    const id = await importRollout(store, rolloutFile(jsonl(lines)));
    const items = [{ type: "userMessage" }, { summary: ["one", "two"] }, { type: "agentMessage" }];
    expect(await turnsOf(store, id)).toMatchObject([
      { status: "completed", items },
      { status: "completed", items },
    ]);
    expect(await heard(store, id)).toEqual(WORDS);
  });

  const rule = (path: string, access: string) => ({
    path: path === "root" ? { value: { kind: path } } : { path },
    access,
  });
  test.each([
    [
      [rule("/work", "write"), rule("/work/.git", "read"), rule("/opt", "write")],
      { sandbox: { type: "workspaceWrite", writableRoots: ["/opt"], excludeSlashTmp: true } },
    ],
    [[rule("/work", "write"), rule("/work/docs", "read")], { sandbox: { type: "readOnly" } }],
    [[rule("/work", "write"), rule("/secret", "deny")], { sandbox: { type: "readOnly" }, environments: [] }],
  ])("never gets a wider sandbox than it recorded (%#)", async (rules, expected) => {
    const { store } = await openHome();
    const permission_profile = {
      type: "managed",
      file_system: { type: "restricted", entries: [rule("root", "read"), ...rules] },
    };
    const applied = event("thread_settings_applied", {
      thread_settings: { model: "m", reasoning_effort: "high", permission_profile },
    });
    const id = await importRollout(store, rolloutFile(jsonl([meta(1), applied])));
    expect((await store.read(id))!.settings).toMatchObject({ model: "m", effort: "high", ...expected });
  });
});

describe("a Codex home", () => {
  const spawned = { subagent: { thread_spawn: { parent_thread_id: idOf(1), depth: 1, agent_path: "/root/kid" } } };
  const FORK = `sessions/2026/03/05/${fileName(2)}`;
  const FILES = {
    "config.toml": 'model = "theirs"',
    "AGENTS.md": "theirs",
    "auth.json": "{}",
    "skills/brew/SKILL.md": "skill",
    "skills/.system/stock/SKILL.md": "stock",
    "session_index.jsonl": ["Old", "New"].map((name) => JSON.stringify({ id: idOf(1), thread_name: name })).join("\n"),
    [`sessions/2026/03/04/${fileName(1)}`]: TWO_TURNS,
    [`sessions/2026/03/04/${fileName(1, 9)}`]: jsonl([meta(1, baseAt(1, AFTER_ONE_TURN)), ...turn("reverted")]),
    [FORK]: jsonl([
      meta(2, { forked_from_id: idOf(1), ...baseAt(1, AFTER_ONE_TURN + LINES_PER_TURN) }),
      ...turn("early"),
    ]),
    [`archived_sessions/${fileName(3)}`]: jsonl([
      meta(3, { forked_from_id: idOf(1), ...baseAt(9, 2 * AFTER_ONE_TURN) }),
      ...turn("late"),
    ]),
    [`sessions/${fileName(4)}`]: jsonl([
      meta(4, { source: spawned, subagent_history_start_ordinal: AFTER_ONE_TURN }),
      ...turn("a"),
      ...turn("task"),
    ]),
    [`sessions/${fileName(5)}`]: jsonl([meta(5, baseAt(77, 3))]),
  };

  function codexHome() {
    const source = scratchFolder();
    writeFiles(source, FILES);
    const stamps = () =>
      ["", ...readdirSync(source, { recursive: true })].map((name) => [
        name,
        statSync(join(source, String(name))).ctimeMs,
      ]);
    return { source, stamps };
  }

  test("brings reverts, forks, archives, names and subagents, and forks copy nothing that their source holds", async () => {
    const { store, home } = await openHome();
    const report = await importCodexHome({ store, home, source: codexHome().source });
    const prompts = async (serial: number) =>
      (await shown(store, idOf(serial))).filter((text) => !text.startsWith("re:"));
    expect(await Promise.all([1, 2, 3, 4].map(prompts))).toEqual([
      ["a", "reverted"],
      ["a", "b", "early"],
      ["a", "reverted", "late"],
      ["task"],
    ]);
    expect(await heard(store, idOf(4))).toEqual(["a", "re:a", "task", "re:task"]);
    expect((await store.list({ archived: true })).data).toMatchObject([
      { id: idOf(3), forkedFromId: idOf(1), preview: "a" },
    ]);
    expect(await store.tree(idOf(1))).toMatchObject([
      { thread: { name: "New" } },
      { status: { completed: "re:task" } },
    ]);
    expect(report.failed).toEqual([
      { path: expect.stringContaining(idOf(5)), reason: expect.stringContaining(idOf(77)) },
    ]);
    // Six distinct turns, and the two messages that the subagent inherited.
    expect(rowsIn(home, "entries")).toBe(6 * LINES_PER_TURN + 2);
  });

  test("keeps the user's own files, leaves the source alone and can be imported again", async () => {
    const { store, home } = await openHome();
    const { source, stamps } = codexHome();
    const before = stamps();
    writeFiles(home, { "AGENTS.md": "mine" });
    const first = await importCodexHome({ store, home, source });
    expect(first.copied).toEqual(["config.toml", "skills/brew"]);
    expect(first.skipped.map(({ path }) => path)).toEqual([join(source, "auth.json"), join(source, "AGENTS.md")]);
    expect(await importCodexHome({ store, home, source })).toMatchObject({
      copied: [],
      imported: [],
      alreadyStored: first.imported,
    });
    expect([read(home, "AGENTS.md"), read(home, "skills/brew/SKILL.md"), stamps()]).toEqual(["mine", "skill", before]);
  });

  test("a fork imported alone finds its base elsewhere in the home", async () => {
    const { store } = await openHome();
    const id = await importRollout(store, join(codexHome().source, FORK));
    expect(await heard(store, id)).toEqual([...WORDS, "early", "re:early"]);
    expect(await store.read(idOf(1))).toBeNull();
  });
});
