import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { Launcher } from "../../src/environment/local/process/launcher.ts";
import { openRig, type Setup, settingsOf } from "./rig.ts";

export function scratchFolder(parent = tmpdir()) {
  const folder = realpathSync(mkdtempSync(join(parent, "heddle-test-")));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function writeFiles(folder: string, files: Record<string, string | Buffer>) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
}

export const read = (...path: string[]) => readFileSync(join(...path), "utf8");

export function openLauncher() {
  const launcher = new Launcher();
  onTestFinished(() => launcher.close());
  return launcher;
}

export function isAlive(pid: number) {
  try {
    return !/\) Z /.test(read(`/proc/${pid}/stat`));
  } catch {
    return false;
  }
}

/** Starts a daemon that leaves its session, parent and environment behind and ignores signals. It prints its pid. */
export const DAEMON = `(env -i setsid sh -c 'trap "" TERM HUP INT; echo "daemon $$"; exec sleep 600' &)`;

export const daemonPid = (output: string) => Number(/daemon (\d+)/.exec(output)?.[1]);

export const PNG = Buffer.from("89504e470d0a1a0a0000000d49484452", "hex");

/** A thread's tools in a fresh workspace that holds `files`, outside /tmp so that its surroundings are read-only. */
export function openWorkspace(
  settings: object = {},
  files: Record<string, string | Buffer> = {},
  more: Partial<Setup> = {},
) {
  const root = scratchFolder("/var/tmp");
  const cwd = join(root, "work");
  mkdirSync(cwd);
  writeFiles(cwd, files);
  const launcher = openLauncher();
  const setup = { home: join(root, "home"), settings: { ...settingsOf(cwd), ...settings }, ...more };
  return Object.assign(openRig(launcher, setup), { root, cwd, launcher });
}

export const dies = (pid: number) => vi.waitUntil(() => !isAlive(pid), { timeout: 20_000, interval: 5 });
