import { spawn, spawnSync } from "node:child_process";

// Commands leave folders that cannot be written, as Go's module cache does. And a cache can be large, so this runs in
// a process of its own.
const SCRIPT = 'rm -rf -- "$@" || { chmod -R u+rwX -- "$@"; rm -rf -- "$@"; }';
const OPTIONS = { cwd: "/", env: { PATH: "/usr/bin:/bin:/run/current-system/sw/bin" }, stdio: "ignore" } as const;

/** It never rejects. What it cannot remove is tried again at a later start. */
export const removeFolders = (paths: readonly string[]): Promise<void> =>
  new Promise((resolve) => {
    spawn("/bin/sh", ["-c", SCRIPT, "sh", ...paths], OPTIONS)
      .once("error", () => resolve())
      .once("close", () => resolve());
  });

/** For a process that is exiting. */
export function removeFoldersSync(paths: readonly string[]): void {
  if (paths.length > 0) spawnSync("/bin/sh", ["-c", SCRIPT, "sh", ...paths], OPTIONS);
}
