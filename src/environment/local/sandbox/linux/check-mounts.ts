import { lstatSync, readFileSync } from "node:fs";
import type { SandboxSpec } from "../../process/messages.ts";

/**
 * bubblewrap mounts by name, and a command that runs meanwhile could swap a name for a symlink to have something else
 * mounted. So no command starts in a sandbox until each mount is seen to be in its place, and to show what was meant.
 */
export function checkMounts(initPid: number, mounts: SandboxSpec["mounts"]): void {
  const unescaped = (field = ""): string =>
    field.replace(/\\(\d{3})/g, (_, octal) => String.fromCharCode(Number.parseInt(octal, 8)));
  const lines = readFileSync(`/proc/${initPid}/mountinfo`, "utf8").split("\n");
  const mountPoints = new Set(lines.map((line) => unescaped(line.split(" ")[4])));
  for (const { path, shows, inode } of mounts) {
    const entry = shows ? lstatSync(`/proc/${initPid}/root${path}`) : null;
    if (mountPoints.has(path) && (!entry || `${entry.dev} ${entry.ino}` === inode)) continue;
    throw new Error(`${path} was replaced meanwhile. Run the command again.`);
  }
}
