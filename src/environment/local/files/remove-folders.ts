import { spawn, spawnSync } from "node:child_process";
import { readdirSync, rmdirSync, rmSync } from "node:fs";
import { join } from "node:path";

// Commands leave folders that cannot be written, as Go's module cache does. And a cache can be large, so this runs in
// a process of its own.
const SCRIPT = 'rm -rf -- "$@" || { chmod -R u+rwX -- "$@"; rm -rf -- "$@"; }';
const OPTIONS = { cwd: "/", env: { PATH: "/usr/bin:/bin:/run/current-system/sw/bin" }, stdio: "ignore" } as const;

/** Most threads leave nothing but empty folders and their git config, which are not worth a process. Returns whether it is gone. */
function removeIfBare(path: string): boolean {
  try {
    rmSync(join(path, "cache/gitconfig"), { force: true });
    for (const name of readdirSync(path)) rmdirSync(join(path, name));
    rmdirSync(path);
    return true;
  } catch {
    return false;
  }
}

/** It never rejects. What it cannot remove is tried again at a later start. */
export const removeFolders = (paths: readonly string[]): Promise<void> =>
  new Promise((resolve) => {
    const full = paths.filter((path) => !removeIfBare(path));
    if (full.length === 0) return resolve();
    spawn("/bin/sh", ["-c", SCRIPT, "sh", ...full], OPTIONS)
      .once("error", () => resolve())
      .once("close", () => resolve());
  });

/** For a process that is exiting. */
export function removeFoldersSync(paths: readonly string[]): void {
  if (paths.length > 0) spawnSync("/bin/sh", ["-c", SCRIPT, "sh", ...paths], OPTIONS);
}
