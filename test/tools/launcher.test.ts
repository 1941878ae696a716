import { spawn } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import { Worker } from "node:worker_threads";
import { expect, test, vi } from "vitest";
import type { Launcher, SpawnSpec } from "../../src/environment/local/process/launcher.ts";
import { runToEnd as collect } from "../../src/environment/run-to-end.ts";
import { DAEMON, daemonPid, dies, isAlive, openLauncher } from "./support.ts";

const runToEnd = (launcher: Launcher, spec: SpawnSpec, limits: any) =>
  collect((listeners) => launcher.spawn(spec, listeners), limits);
const shell = (script: string, io?: SpawnSpec["io"]): SpawnSpec => ({
  command: "sh",
  args: ["-c", script],
  cwd: "/",
  env: { PATH: "/usr/bin:/bin" },
  io,
});

function start(launcher: Launcher, script: string, io?: SpawnSpec["io"]) {
  const seen = { stdout: "", stderr: "" };
  const handle = launcher.spawn(shell(script, io), {
    onStdout: (data) => (seen.stdout += data),
    onStderr: (data) => (seen.stderr += data),
  });
  const prints = (pattern: RegExp) => vi.waitUntil(() => pattern.exec(seen.stdout), { timeout: 20_000, interval: 5 });
  return { handle, seen, prints };
}

test("pipes carry bytes both ways and keep stderr apart", async () => {
  const { handle, seen } = start(openLauncher(), "cat; echo oops >&2; exit 3");
  await handle.write("x".repeat(3_000_000));
  handle.endInput();
  expect(await handle.exit).toEqual({ code: 3, error: null });
  expect([seen.stdout.length, seen.stderr]).toEqual([3_000_000, "oops\n"]);
});

test("merged output keeps its order, takes /dev/stderr, and holds nothing of the command before", async () => {
  const launcher = openLauncher();
  for (const round of [1, 2, 3]) {
    const { handle, seen } = start(launcher, `cat; echo a; echo b > /dev/stderr; echo ${round}`, "merged");
    await handle.exit;
    expect(seen.stdout).toBe(`a\nb\n${round}\n`);
  }
});

test("a terminal takes input, and no other process inherits it", async () => {
  const launcher = openLauncher();
  const { handle, seen, prints } = start(launcher, "test -t 0 && echo ready; read line; echo got-$line; exit 4", "pty");
  await prints(/ready/);
  const other = start(launcher, "ls -l /proc/self/fd", "pty");
  await other.handle.exit;
  expect(other.seen.stdout).toMatch(/pts/);
  expect(other.seen.stdout).not.toMatch(/ptmx|socket/);
  await handle.write("hey\n");
  expect((await handle.exit).code).toBe(4);
  expect(seen.stdout).toMatch(/got-hey/);
});

test("a missing program or folder is named in the exit", async () => {
  const launcher = openLauncher();
  expect((await launcher.spawn({ ...shell(""), command: "no-such-tool" }).exit).error).toMatch(/no-such-tool.*ENOENT/);
  expect((await launcher.spawn({ ...shell(""), cwd: "/no/such" }).exit).error).toMatch(/\/no\/such does not exist/);
});

test.each(["pipes", "merged", "pty"] as const)("a paused process blocks until resumed (%s)", async (io) => {
  const launcher = openLauncher();
  let bytes = 0;
  const handle = launcher.spawn(shell("head -c 8000000 /dev/zero", io), { onStdout: (data) => (bytes += data.length) });
  handle.pause();
  await vi.waitUntil(() => bytes >= 512 * 1024, { timeout: 20_000, interval: 5 });
  // As much again goes through the same launcher in the meantime.
  await launcher.spawn(shell("head -c 8000000 /dev/zero")).exit;
  expect(bytes).toBeLessThan(1_000_000);
  handle.resume();
  await handle.exit;
  expect(bytes).toBe(8_000_000);
});

test.each(["merged", "pty"] as const)("kill ends a process's daemon and spares another's (%s)", async (io) => {
  const launcher = openLauncher();
  const [first, second] = [start(launcher, `${DAEMON}; sleep 600`, io), start(launcher, DAEMON)];
  const [doomed, spared] = [
    Number((await first.prints(/daemon (\d+)/))[1]),
    Number((await second.prints(/ (\d+)/))[1]),
  ];
  await second.handle.exit;
  await first.handle.kill();
  await dies(doomed);
  expect(isAlive(spared)).toBe(true);
  await launcher.close();
  await dies(spared);
});

test("a process killed before it has started never runs on", async () => {
  const { handle } = start(openLauncher(), "sleep 600", "merged");
  await handle.kill();
  expect((await handle.exit).code).toBe(137);
});

test("when the launcher process is killed its programs end, and the next spawn starts another", async () => {
  const launcher = openLauncher();
  const { handle, seen, prints } = start(launcher, `echo "launcher $PPID"; ${DAEMON}; sleep 600`);
  await prints(/daemon \d+/);
  process.kill(Number(/launcher (\d+)/.exec(seen.stdout)![1]), "SIGKILL");
  expect((await handle.exit).error).toMatch(/launcher process ended \(SIGKILL\)/);
  await dies(daemonPid(seen.stdout));
  expect((await start(launcher, "true").handle.exit).code).toBe(0);
});

test("runToEnd caps the output and kills at the timeout", async () => {
  const result = await runToEnd(openLauncher(), shell("yes"), { timeoutMs: 1000, maxOutputBytes: 10 });
  expect(result).toMatchObject({ timedOut: true, code: 137 });
  expect(result.stdout.length).toBeLessThanOrEqual(10);
});

const PARENT = resolve("test/tools/launcher-parent.ts");
const LINGERING = JSON.stringify(shell(`${DAEMON}; sleep 600`));

test.each(["SIGKILL", "SIGINT"] as const)("%s to the parent's process group leaves no daemon", async (signal) => {
  const parent = spawn(process.execPath, [PARENT, LINGERING], { detached: true });
  const pid = daemonPid(String(await once(parent.stdout, "data")));
  expect(isAlive(pid)).toBe(true);
  process.kill(-parent.pid!, signal);
  await dies(pid);
});

test("terminating a worker thread leaves no daemon", async () => {
  const worker = new Worker(PARENT, { argv: [LINGERING], stdout: true });
  const pid = daemonPid(String(await once(worker.stdout, "data")));
  expect(isAlive(pid)).toBe(true);
  await worker.terminate();
  await dies(pid);
});

test("an idle launcher lets its parent exit", async () => {
  const parent = spawn(process.execPath, [PARENT, JSON.stringify(shell("echo done"))]);
  const [[output], [code]] = await Promise.all([once(parent.stdout, "data"), once(parent, "exit")]);
  expect([String(output), code]).toEqual(["done\n", 0]);
});
