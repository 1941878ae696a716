import { expect, test } from "vitest";
import { runHooks } from "../../src/extensions/hooks/run-hooks.ts";
import { toolHookFields } from "../../src/extensions/hooks/tool-hook-fields.ts";
import { call, patch, shell } from "./rig.ts";
import { openWorkspace, read } from "./support.ts";

const BASH = toolHookFields({ ...shell("ls"), call_id: "c1" });
const json = (output: object) => `echo '${JSON.stringify(output)}'`;

async function fire(event: any, hooks: object[], fields = BASH) {
  const defaults = {
    event,
    matcher: null,
    timeoutMs: 20_000,
    enabled: true,
    trustStatus: "trusted",
    sourcePath: "/c",
    displayOrder: 0,
  };
  const rig = openWorkspace({}, {}, { hooks: hooks.map((hook) => ({ ...defaults, ...hook })) });
  const outcome = await runHooks(await rig.environment(), event, fields, rig.context);
  return { ...outcome, rig, runs: rig.seen("hook/completed").map(({ run }) => run) };
}

test("a hook is told of the call, and blocks it with exit code 2", async () => {
  const { blocked, rig, runs } = await fire("PreToolUse", [{ command: "cat > told; echo no >&2; exit 2" }]);
  expect(blocked).toBe("no");
  expect(JSON.parse(read(rig.cwd, "told"))).toMatchObject({
    hook_event_name: "PreToolUse",
    session_id: "thread-1",
    turn_id: "turn-1",
    cwd: rig.cwd,
    tool_name: "Bash",
    tool_input: { command: "ls" },
  });
  expect(rig.seen("hook/started")).toMatchObject([{ run: { id: "pre-tool-use:0:/c:c1", status: "running" } }]);
  expect(runs).toMatchObject([
    { eventName: "preToolUse", status: "blocked", entries: [{ kind: "feedback", text: "no" }] },
  ]);
});

test("only enabled, trusted hooks that match run", async () => {
  const skipped = [{ enabled: false }, { trustStatus: "modified" }, { event: "Stop" }, { matcher: "Bas" }];
  const run = [{ matcher: "Edit|Bash" }, { matcher: "^Ba" }, { matcher: "*" }];
  const hooks = [
    ...skipped.map((hook) => ({ ...hook, command: "exit 2" })),
    ...run.map((hook) => ({ ...hook, command: "" })),
  ];
  const { blocked, runs } = await fire("PreToolUse", hooks);
  expect([blocked, runs.length]).toEqual([null, 3]);
});

test("a matcher that backtracks for ever is given up, and its hook runs", async () => {
  const hooks = [{ matcher: "^(a+)+$", command: "echo no >&2; exit 2" }];
  expect((await fire("PreToolUse", hooks, { tool_name: `${"a".repeat(60)}!` })).blocked).toBe("no");
});

test("a hook's input is one line, and arguments that are nested too deep reach it as text", async () => {
  const deep = `${"[".repeat(50_000)}"\u2028"${"]".repeat(50_000)}`;
  const fields = toolHookFields({ type: "function_call", name: "lookup", call_id: "c1", arguments: deep });
  const { rig } = await fire("PreToolUse", [{ command: "cat > told" }], fields);
  expect(read(rig.cwd, "told")).not.toContain("\u2028");
  expect(JSON.parse(read(rig.cwd, "told")).tool_input).toBe(deep);
});

test.each([
  ["Stop", json({ decision: "block", reason: "half \ud83d" }), "blocked", "half \ufffd", []],
  ["Stop", json({ a: JSON.parse("[".repeat(300) + "]".repeat(300)) }), "failed", null, []],
  ["SessionStart", "echo hello", "completed", null, ["hello"]],
  ["PreToolUse", "echo hello", "completed", null, []],
  ["PostToolUse", json({ hookSpecificOutput: { additionalContext: "more" } }), "completed", null, ["more"]],
  [
    "PreToolUse",
    json({ hookSpecificOutput: { permissionDecision: "deny", permissionDecisionReason: "no" } }),
    "blocked",
    "no",
    [],
  ],
  ["Stop", json({ decision: "block", reason: "go on" }), "blocked", "go on", []],
  ["Stop", json({ continue: false }), "stopped", null, []],
  ["UserPromptSubmit", json({ continue: false, stopReason: "halt" }), "stopped", "halt", []],
  ["UserPromptSubmit", "echo '{broken'", "failed", null, []],
  ["PreToolUse", "exit 1", "failed", null, []],
])("%s with `%s` is %s", async (event, command, status, blocked, context) => {
  expect(await fire(event, [{ command }])).toMatchObject({ blocked, context, runs: [{ status }] });
});

test("a hook is killed at its timeout, and its output is capped", async () => {
  const { runs, context } = await fire("SessionStart", [
    { command: "sleep 600", timeoutMs: 50 },
    { command: "seq 500000" },
  ]);
  expect(runs.find(({ status }) => status === "failed").entries[0].text).toMatch(/timed out/);
  expect(context[0]).toMatch(/^1\n[\s\S]{60000,66000}\[truncated\]$/);
});

test("patches and MCP calls have the names that hooks match", () => {
  expect(toolHookFields(patch())).toMatchObject({ tool_name: "apply_patch", tool_input: { command: patch().input } });
  expect(toolHookFields({ ...call("echo", { a: 1 }), namespace: "mcp__x" })).toMatchObject({
    tool_name: "mcp__x__echo",
    tool_input: { a: 1 },
  });
});

test("a hook that guards patches also sees one that is sent as a command", async () => {
  const guard = [{ matcher: "Edit|Write", command: "echo no >&2; exit 2" }];
  const heredoc = toolHookFields(shell(`apply_patch <<'END'\n${patch("*** Add File: a", "+").input}END`));
  expect([(await fire("PreToolUse", guard, heredoc)).blocked, (await fire("PreToolUse", guard)).blocked]).toEqual([
    "no",
    null,
  ]);
});
