import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { ClippedOutput } from "../../src/tools/workspace/clipped-output.ts";
import { readImage } from "../../src/tools/workspace/image.ts";
import { call, FULL_ACCESS, patch, shell } from "./rig.ts";
import { DAEMON, daemonPid, dies, isAlive, openWorkspace, PNG } from "./support.ts";

const DELTA = "item/commandExecution/outputDelta";
const sessionIn = (output: string) => Number(/session ID (\d+)/.exec(output)![1]);
const escalated = (cmd: string) => shell(cmd, { sandbox_permissions: "require_escalated", justification: "why" });
const streamed = (rig) =>
  rig
    .seen(DELTA)
    .map(({ delta }) => delta)
    .join("");
const prints = (rig, pattern: RegExp) =>
  vi.waitUntil(() => pattern.test(streamed(rig)), { timeout: 20_000, interval: 5 });

test("output and exit code reach the model and the client", async () => {
  const rig = openWorkspace({}, { "sub/x": "" });
  const text = `${rig.cwd}/sub\noops\n`;
  expect(await rig.run(shell("pwd; echo oops > /dev/stderr; exit 3", { workdir: "sub" }))).toContain(
    `code 3\nOutput:\n${text}`,
  );
  expect(rig.completed).toMatchObject([
    { status: "failed", exitCode: 3, aggregatedOutput: text, cwd: join(rig.cwd, "sub") },
  ]);
  expect(streamed(rig)).toBe(text);
});

test("a bad call is answered with its cause", async () => {
  const rig = openWorkspace();
  expect(await rig.run(call("exec_command", {}))).toMatch(/cmd/);
  expect(await rig.run({ ...shell(""), arguments: "{" })).toMatch(/Invalid arguments/);
  expect(await rig.run(shell("", { workdir: "absent" }))).toMatch(/absent does not exist/);
  expect(await rig.run(shell("x".repeat(200_000)))).toMatch(/cmd is over/);
  expect(await rig.run(call("write_stdin", { session_id: 7 }))).toMatch(/no session with ID 7/);
});

test("a sandboxed terminal session takes input in a later turn, and Ctrl-C reaches only its command", async () => {
  const rig = openWorkspace();
  const script =
    "trap 'echo caught; read line; echo got-$line; exit' INT; touch ../out; echo ready; while :; do sleep 0.05; done";
  const session_id = sessionIn(await rig.run(shell(script, { tty: true, yield_time_ms: 0 })));
  await prints(rig, /Read-only[\s\S]*ready/);
  expect(rig.tools.hasLiveProcess).toBe(true);
  await rig.run(call("write_stdin", { session_id, chars: "\u0003" }));
  await prints(rig, /caught/);
  const reply = call("write_stdin", { session_id, chars: "hey\n", yield_time_ms: 20_000 });
  expect(await rig.run(reply, { turnId: "turn-2" })).toMatch(/exited[\s\S]*got-hey/);
  expect(rig.seen("item/commandExecution/terminalInteraction").at(-1)).toMatchObject({
    itemId: "call-1",
    stdin: "hey\n",
  });
  expect([rig.completed.length, rig.tools.hasLiveProcess]).toEqual([1, false]);
});

test("a session without a terminal takes an interrupt and no other input", async () => {
  const rig = openWorkspace();
  const session_id = sessionIn(await rig.run(shell("echo ready; sleep 600", { yield_time_ms: 0 })));
  await prints(rig, /ready/);
  expect(await rig.run(call("write_stdin", { session_id, chars: "x" }))).toMatch(/tty: true/);
  expect(await rig.run(call("write_stdin", { session_id, chars: "\u0003", yield_time_ms: 20_000 }))).toMatch(
    /code 130/,
  );
});

test("a flood is cut for the model, the item and the stream", async () => {
  const rig = openWorkspace();
  const output = await rig.run(shell("echo HEAD; yes | head -c 100000000; echo TAIL", { yield_time_ms: 30_000 }));
  expect(output).toMatch(/HEAD[\s\S]*\d{8} bytes truncated[\s\S]*TAIL\n$/);
  expect(output.length).toBeLessThan(41_000);
  expect(rig.completed[0].aggregatedOutput.length).toBeLessThan(300_000);
  expect(streamed(rig).length).toBeLessThan(1_200_000);
});

test("a flood is thinned before it reaches the server, and every byte is accounted for", async () => {
  const environment = await openWorkspace().environment();
  let [received, dropped, last] = [0, 0, Buffer.alloc(0)];
  const onStdout = (data) => {
    received += data.length;
    last = data;
  };
  const handle = await environment.start(
    { program: { argv: ["sh", "-c", "head -c 200000000 /dev/zero; printf END"] }, cwd: "/", io: "merged", lossy: true },
    { onStdout, onGap: (bytes) => (dropped += bytes) },
  );
  await handle.exit;
  expect([received + dropped, last.at(-1)]).toEqual([200_000_003, "D".charCodeAt(0)]);
  expect(received).toBeLessThan(50_000_000);
});

test("a cut never splits a character", () => {
  const output = new ClippedOutput(64);
  for (const byte of Buffer.from("é😀".repeat(100))) output.add(Buffer.of(byte));
  for (let maxBytes = 0; maxBytes < 80; maxBytes++)
    expect(output.text(maxBytes)).toMatch(/^[é😀]*\n.*truncated.*\n[é😀]*$/u);
});

test("a command waits while the client is behind", async () => {
  const rig = openWorkspace();
  let catchUp!: () => void;
  const behind = new Promise<void>((resolve) => (catchUp = resolve));
  const flood = shell("head -c 5000000 /dev/zero; touch done", { yield_time_ms: 0 });
  const session_id = sessionIn(await rig.run(flood, { backpressure: () => behind }));
  expect(existsSync(join(rig.cwd, "done"))).toBe(false);
  catchUp();
  expect(await rig.run(call("write_stdin", { session_id, yield_time_ms: 20_000 }))).toMatch(/code 0/);
});

test("an abort ends the command being waited on; endProcesses ends the rest, and what they left", async () => {
  const rig = openWorkspace({ sandbox: FULL_ACCESS });
  const turn = new AbortController();
  await rig.run(shell(`${DAEMON} | head -n 1`), { signal: turn.signal });
  await prints(rig, /daemon \d+/);
  await rig.run(shell("sleep 600", { yield_time_ms: 0 }), { signal: turn.signal });
  const waited = rig.run(shell("trap '' TERM INT; echo ready; sleep 600"), { signal: turn.signal });
  await prints(rig, /ready/);
  turn.abort();
  expect(await waited).toMatch(/code 137/);
  const daemon = daemonPid(streamed(rig));
  expect([rig.tools.hasLiveProcess, isAlive(daemon)]).toEqual([true, true]);
  await rig.tools.endProcesses();
  await dies(daemon);
  expect([rig.tools.hasLiveProcess, rig.completed.length]).toEqual([false, 3]);
  expect(await rig.run(shell("echo again"))).toMatch(/again/);
});

test("the 65th running command is refused", async () => {
  const rig = openWorkspace();
  const outputs = await Promise.all(
    Array.from({ length: 65 }, () => rig.run(shell("sleep 600", { yield_time_ms: 0 }))),
  );
  expect(outputs.filter((output) => /limit of 64/.test(output))).toHaveLength(1);
  await rig.tools.endProcesses();
  expect(rig.completed).toHaveLength(65);
});

test("an approved escalation runs outside the sandbox, without secrets; a declined one does not run", async () => {
  vi.stubEnv("SOME_API_KEY", "SECRET");
  onTestFinished(() => void vi.unstubAllEnvs());
  const rig = openWorkspace({ approvalPolicy: "on-request" });
  await rig.run(shell("true"));
  expect(await rig.run(escalated('touch ../yes; echo "[$SOME_API_KEY]"'))).toMatch(/\[\]/);
  rig.answer = () => false;
  await rig.run(escalated("touch ../no"));
  expect(readdirSync(rig.root)).toEqual(["home", "work", "yes"]);
  expect(rig.approvals.map(({ params }) => params.reason)).toEqual(["why", "why"]);
  expect(rig.completed.map(({ status }) => status)).toEqual(["completed", "completed", "declined"]);
});

test("under untrusted a plain command is asked for and stays sandboxed, and its consent does not cover escalation", async () => {
  const rig = openWorkspace({ approvalPolicy: "untrusted" });
  expect(await rig.run(shell("touch ../out"))).toMatch(/Read-only/);
  await rig.run(escalated("touch ../out"));
  expect(rig.approvals[0].keys).not.toEqual(rig.approvals[1].keys);
});

test.each(["never", { granular: { sandbox_approval: false } }])(
  "%j refuses escalation unasked",
  async (approvalPolicy) => {
    const rig = openWorkspace({ approvalPolicy });
    expect(await rig.run(escalated("touch made"))).toMatch(/Refused/);
    expect([rig.approvals, readdirSync(rig.cwd)]).toEqual([[], []]);
  },
);

test("a thread without an environment has no commands and no files, but can plan", async () => {
  const rig = openWorkspace({ environments: [] }, { "a.png": PNG });
  for (const step of [shell("touch x"), patch("*** Add File: x", "+"), call("view_image", { path: "a.png" })]) {
    expect(await rig.run(step)).toMatch(/no environment/);
  }
  await rig.run(call("update_plan", { plan: [{ step: "a", status: "in_progress" }] }));
  expect(rig.seen("turn/plan/updated")).toMatchObject([
    { explanation: null, plan: [{ step: "a", status: "inProgress" }] },
  ]);
});

test("an image is known by its bytes, and anything else is refused without waiting", async () => {
  const rig = openWorkspace({}, { "a.jpg": PNG, "text.png": "words" });
  await rig.run(shell("mkfifo fifo.png; truncate -s 30M big.png"));
  const view = (path: string) => rig.run(call("view_image", { path }));
  expect(await view("a.jpg")).toBe(`data:image/png;base64,${PNG.toString("base64")}`);
  expect(await readImage(await rig.environment(), join(rig.cwd, "a.jpg"))).toBe(await view("a.jpg"));
  expect(await view("text.png")).toMatch(/not a PNG/);
  expect(await view("fifo.png")).toMatch(/not a regular file/);
  expect(await view("big.png")).toMatch(/over the limit/);
  expect(await view("absent.png")).toContain(`${rig.cwd}/absent.png`);
});

test.each([false, true])("rg is on PATH in the sandbox with login: %s, and the user's own wins", async (login) => {
  const rig = openWorkspace({}, { "a.txt": "needle\n", "bin/rg": "#!/bin/sh\necho own" });
  expect(await rig.run(shell("rg -n needle .", { login }))).toContain("a.txt:1:needle");
  expect(await rig.run(shell('chmod +x bin/rg; PATH="$PWD/bin:$PATH" rg', { login }))).toMatch(/own\n$/);
});

test("a thread's commands go on once its launcher has ended and taken their folder along", async () => {
  const rig = openWorkspace();
  await rig.run(shell("touch /tmp/a"));
  await rig.launcher.close();
  expect(await rig.run(shell("touch /tmp/b && echo again"))).toMatch(/again/);
});
