import { readdir, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { rolloutPath, type ThreadIdentity } from "../../protocol/thread.ts";

/** What an export leaves beside itself: a version that Codex wrote to, or the draft of one that was killed. */
const SUFFIX = /\.[\w-]+\.(bak|tmp)$/;

/** Removes the threads' exports from a home, with every other version of them. */
export async function eraseExports(home: string, threads: readonly ThreadIdentity[]): Promise<void> {
  const exports = new Set(threads.map((thread) => rolloutPath(home, thread)));
  for (const folder of new Set(Array.from(exports, dirname))) {
    const names = await readdir(folder).catch((error: NodeJS.ErrnoException) => {
      if (error.code === "ENOENT") return [];
      throw error;
    });
    for (const path of names.map((name) => join(folder, name)))
      if (exports.has(path.replace(SUFFIX, ""))) await rm(path, { force: true });
  }
}
