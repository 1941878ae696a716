import { dirname, join, resolve } from "node:path";
import type { TrackedReads } from "../support/tracked-reads.ts";

const MAX_POINTER_BYTES = 4096;

function holds(reads: TrackedReads, folder: string, marker: string): boolean {
  const kind = reads.kind(join(folder, marker));
  // Some sandboxes leave an empty .git behind, which makes no repository.
  return marker === ".git" && kind === "folder" ? reads.kind(join(folder, ".git/HEAD")) !== null : kind !== null;
}

/** The folders from the nearest one that holds a marker down to `cwd`; null if there is no such folder. */
export function foldersFromRoot(reads: TrackedReads, cwd: string, markers: readonly string[]): string[] | null {
  const folders: string[] = [];
  for (let folder = cwd; folder !== folders[0]; folder = dirname(folder)) {
    folders.unshift(folder);
    if (markers.some((marker) => holds(reads, folder, marker))) return folders;
  }
  return null;
}

/** A checkout's own git folder, and the one that it shares with the other worktrees of its repository. */
export function gitFoldersOf(reads: TrackedReads, root: string): { own: string; common: string } {
  const pointer = reads.text(join(root, ".git"), MAX_POINTER_BYTES)?.match(/^gitdir: (.+)/)?.[1];
  if (!pointer) return { own: join(root, ".git"), common: join(root, ".git") };
  const own = resolve(root, pointer);
  return { own, common: resolve(own, reads.text(join(own, "commondir"), MAX_POINTER_BYTES)?.trim() ?? ".") };
}
