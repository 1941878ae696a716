// What a process keeps in `<home>/tmp` while it works. Each name says who made it, so that a later process can tell
// what a killed one has left behind.
import { hash, randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync, readlinkSync, renameSync, rmSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { logError } from "../../../support/log.ts";
import { removeFolders } from "./remove-folders.ts";
import { recoverTransaction } from "./transaction.ts";

export const SCRATCH_EXTENSION = ".d";
const NAME = /^(\w+)-(\d+)-\w+(\..+)$/;
const PID_NAMESPACE = "/proc/self/ns/pid";

/** A pid means something only on one host, and in one container. Several may share a home. */
const pidSpace = (): string =>
  hash("sha256", hostname() + (existsSync(PID_NAMESPACE) ? readlinkSync(PID_NAMESPACE) : "")).slice(0, 6);

/** A new path that belongs to this process. */
export const temporaryPath = (home: string, extension: string): string =>
  join(home, "tmp", `${pidSpace()}-${process.pid}-${randomBytes(6).toString("hex")}${extension}`);

function isAlive(pid: number): boolean {
  try {
    process.kill(pid, 0);
    // In a container with no init, a killed process stays a zombie for ever.
    return process.platform !== "linux" || !/\) Z [^)]*$/.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EPERM";
  }
}

/** Renames what dead processes left, so that nobody else takes it too, and returns the new paths. */
export function claimLeftovers(home: string): string[] {
  const folder = join(home, "tmp");
  return (existsSync(folder) ? readdirSync(folder) : []).flatMap((name) => {
    const [, space, pid, extension = ""] = NAME.exec(name) ?? [];
    if (space !== pidSpace() || isAlive(Number(pid))) return [];
    const claimed = temporaryPath(home, extension);
    try {
      renameSync(join(folder, name), claimed);
      return [claimed];
    } catch {
      return []; // Another worker was quicker.
    }
  });
}

/** Finishes or undoes the patches of killed processes, and removes their sandboxes' folders. It never throws. */
export function recoverLeftovers(home: string): void {
  try {
    const { folders = [], journals = [] } = Object.groupBy(claimLeftovers(home), (path) =>
      path.endsWith(SCRATCH_EXTENSION) ? "folders" : "journals",
    );
    if (folders.length > 0) void removeFolders(folders);
    for (const path of journals) {
      const problems = recoverTransaction(path);
      if (problems.length === 0) rmSync(path);
      else logError(`cannot recover the interrupted patch that ${path} describes`, problems.join("; "));
    }
  } catch (error) {
    logError(`cannot clean up ${join(home, "tmp")}`, error);
  }
}
