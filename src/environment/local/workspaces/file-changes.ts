// From two git trees to the changes that an environment writes as one.
import { mkdir, rm, rmdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { HeddleError, invalidRequest } from "../../../protocol/errors.ts";
import type { FileChange, FileContent } from "../../environment.ts";
import { entryAt, isWithin, lineageOf, realPathOf } from "../files/paths.ts";
import { readEntry } from "../files/safe-files.ts";
import { makesWay } from "../files/transaction.ts";
import { decodeName, nameList } from "./git.ts";
import { GITLINK } from "./stage.ts";
import { type Change, changesBetween, NO_FILE, type Snapshot } from "./workspace.ts";

const MAX_MERGED_BYTES = 256 << 20;
const EXECUTABLE = "100755";

export interface Plan {
  changes: FileChange[];
  conflicts: string[];
}

/** A file keeps its owner and permissions, but for a change in whether it is executable. */
function withStats(after: FileContent, before: FileContent | null, { from, to }: Change): FileContent {
  if (!after.stats || !before?.stats) return after;
  const { mode } = before.stats;
  const changed = to === EXECUTABLE ? mode | ((mode & 0o444) >> 2) : mode & ~0o111;
  return { ...after, stats: { ...before.stats, mode: from === to ? mode : changed } };
}

/** Adds to the plan what turns the files below `top`, which are as in `now`, into those of `tree`. */
export async function planChanges(
  plan: Plan,
  top: string,
  now: Pick<Snapshot, "git" | "folder" | "tree">,
  tree: string,
  scratch: string,
): Promise<void> {
  const changes = (await changesBetween(now.git, now.tree, tree)).filter(
    ({ from, to }) => ![from, to].includes(GITLINK),
  );
  const folder = join(scratch, "merged");
  await rm(folder, { recursive: true, force: true });
  await mkdir(join(folder, "files"), { recursive: true });
  // A checkout gives the files the line ends and modes that the user's git would.
  const git = now.git.withIndex(join(folder, "index"), join(folder, "files"));
  await git.run(["read-tree", tree]);
  const written = changes.filter(({ to }) => to !== NO_FILE).map(({ name }) => name);
  await git.run(["checkout-index", "-z", "--stdin"], nameList(written));

  const removed = new Set(
    changes.filter(({ to }) => to === NO_FILE).map(({ name }) => join(top, now.folder, decodeName(name))),
  );
  let bytes = 0;
  for (const change of changes) {
    const name = decodeName(change.name);
    if (name.includes("\uFFFD")) throw invalidRequest(`Cannot merge ${name}: its name is not UTF-8. Merge the branch.`);
    const path = join(top, now.folder, name);
    const replacesFile = lineageOf(dirname(path)).some((above) => removed.has(above));
    const isFolder = !replacesFile && entryAt(path)?.isDirectory();
    const before = replacesFile || isFolder ? null : readEntry(path, MAX_MERGED_BYTES);
    const after = change.to === NO_FILE ? null : readEntry(join(git.cwd, name), MAX_MERGED_BYTES);
    bytes += (before?.bytes.length ?? 0) + (after?.bytes.length ?? 0);
    if (bytes > MAX_MERGED_BYTES)
      throw new HeddleError("limit_reached", "The merged files are over the limit of 256 MB. Merge the branch.");
    // git knows nothing of an ignored file, which may be in the way all the same.
    const isInTheWay = isFolder
      ? after && !makesWay(path, removed)
      : change.from === NO_FILE && before && !after?.bytes.equals(before.bytes);
    if (isInTheWay) plan.conflicts.push(join(now.folder, name));
    else if (before || after) plan.changes.push({ path, before, after: after && withStats(after, before, change) });
  }
  await rm(folder, { recursive: true });
}

/** git keeps no empty folders either. A thread's `cwd` stays. */
export async function removeEmptied(changes: FileChange[], top: string, cwd: string): Promise<void> {
  const above = changes.filter(({ after }) => !after).flatMap(({ path }) => lineageOf(dirname(path)));
  const folders = [...new Set(above)].filter((folder) => isWithin(folder, top) && !isWithin(realPathOf(cwd), folder));
  for (const folder of folders.sort((a, b) => b.length - a.length)) {
    // It fails for a folder that holds anything.
    if (realPathOf(folder) === folder) await rmdir(folder).catch(() => {});
  }
}
