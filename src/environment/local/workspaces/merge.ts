// Merges a workspace's work into its parent's files: all of it, or none.
import { mkdir, rm, rmdir } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { HeddleError, invalidRequest } from "../../../protocol/errors.ts";
import type { Environment, FileChange, FileContent } from "../../environment.ts";
import { recoverLeftovers } from "../files/leftovers.ts";
import { entryAt, isWithin, lineageOf, realPathOf } from "../files/paths.ts";
import { readEntry } from "../files/safe-files.ts";
import { makesWay } from "../files/transaction.ts";
import { decodeName, type Git, nameList } from "./git.ts";
import { mergeLockOf, withLock } from "./lock.ts";
import { type Repository, stateFolder } from "./manifest.ts";
import { type Sees, type SourceView, snapshotSource } from "./source.ts";
import { GITLINK } from "./stage.ts";
import { MARKER_PATTERN, mergeTrees } from "./three-way.ts";
import { type Change, changesBetween, NO_FILE, type Snapshot, type Workspace } from "./workspace.ts";

const MAX_MERGED_BYTES = 256 << 20;
const MAX_ATTEMPTS = 5;
const EXECUTABLE = "100755";

export interface Parent {
  /** Under the parent's own policy. */
  environment: Environment;
  sees: Sees;
}

interface Plan {
  changes: FileChange[];
  conflicts: string[];
}

async function stillMarked(git: Git, { unresolved, tip }: Repository): Promise<string[]> {
  if (unresolved.length === 0) return [];
  const { stdout } = await git.attempt([
    "grep",
    "-z",
    "-l",
    "--no-color",
    "-E",
    MARKER_PATTERN,
    tip,
    "--",
    ...unresolved,
  ]);
  return unresolved.filter((name) => stdout.includes(`${tip}:${name}\0`));
}

/** A file keeps its owner and permissions, but for a change in whether it is executable. */
function withStats(after: FileContent, before: FileContent | null, { from, to }: Change): FileContent {
  if (!after.stats || !before?.stats) return after;
  const { mode } = before.stats;
  const changed = to === EXECUTABLE ? mode | ((mode & 0o444) >> 2) : mode & ~0o111;
  return { ...after, stats: { ...before.stats, mode: from === to ? mode : changed } };
}

/** Adds to the plan what turns the parent's files into those of `tree`. */
async function planChanges(plan: Plan, source: string, now: Snapshot, tree: string, scratch: string): Promise<void> {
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
    changes.filter(({ to }) => to === NO_FILE).map(({ name }) => join(source, now.folder, decodeName(name))),
  );
  let bytes = 0;
  for (const change of changes) {
    const name = decodeName(change.name);
    if (name.includes("\uFFFD")) throw invalidRequest(`Cannot merge ${name}: its name is not UTF-8. Merge the branch.`);
    const path = join(source, now.folder, name);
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

async function planMerge(workspace: Workspace, pending: Repository[], view: SourceView): Promise<Plan | "stale"> {
  const { host, manifest } = workspace;
  const snapshots = await snapshotSource(host, manifest.source, view);
  const plan: Plan = { changes: [], conflicts: [] };
  for (const repository of pending) {
    const { folder, merged, tip } = repository;
    const now = snapshots.find((snapshot) => snapshot.folder === folder && snapshot.gitDir === repository.gitDir);
    if (!now) {
      plan.conflicts.push(folder || ".");
      continue;
    }
    const { tree, conflicts } = await mergeTrees(now.git, { base: merged, workspace: tip, parent: now.tree });
    const all = new Set([...conflicts, ...(await stillMarked(now.git, repository))]);
    plan.conflicts.push(...Array.from(all, (name) => join(folder, name)));
    if (all.size === 0) await planChanges(plan, manifest.source, now, tree, view.scratch);
  }
  if (plan.conflicts.length > 0) return plan;
  // The write notices an edit made after a file was read for the plan. This notices one made before.
  const paths = new Set(plan.changes.map(({ path }) => path));
  for (const [index, later] of (await snapshotSource(host, manifest.source, view)).entries()) {
    const earlier = snapshots[index];
    if (earlier?.folder !== later.folder) return "stale";
    const edits = earlier.tree === later.tree ? [] : await changesBetween(later.git, earlier.tree, later.tree);
    if (edits.some(({ name }) => paths.has(join(manifest.source, later.folder, decodeName(name))))) return "stale";
  }
  return plan;
}

/** git keeps no empty folders either. */
async function removeEmptied(changes: FileChange[], { cwd }: Environment, top: string): Promise<void> {
  const above = changes.filter(({ after }) => !after).flatMap(({ path }) => lineageOf(dirname(path)));
  const folders = [...new Set(above)].filter((folder) => isWithin(folder, top) && !isWithin(realPathOf(cwd), folder));
  for (const folder of folders.sort((a, b) => b.length - a.length)) {
    // It fails for a folder that holds anything.
    if (realPathOf(folder) === folder) await rmdir(folder).catch(() => {});
  }
}

async function mergePending(workspace: Workspace, pending: Repository[], parent: Parent): Promise<string[]> {
  const { host, manifest } = workspace;
  const view = { sees: parent.sees, scratch: stateFolder(host.home, manifest.id) };
  recoverLeftovers(host.home);
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const plan = await planMerge(workspace, pending, view);
    if (plan === "stale") continue;
    if (plan.conflicts.length > 0) return plan.conflicts.sort();
    for (const { path } of plan.changes) {
      if ((await parent.environment.access(path)) === "write") continue;
      const name = relative(manifest.source, path);
      throw invalidRequest(`Nothing was merged: the work changes ${name}, which the parent's sandbox cannot write.`);
    }
    if (!(await parent.environment.write(plan.changes))) continue;
    for (const repository of pending) Object.assign(repository, { merged: repository.tip, unresolved: [] });
    await workspace.write();
    await removeEmptied(plan.changes, parent.environment, manifest.source);
    return [];
  }
  throw invalidRequest(`Nothing was merged: the files in ${manifest.source} kept changing. Try again.`);
}

/** Returns the files in conflict, relative to the top of the checkout. With any, nothing has changed. */
export async function mergeWorkspace(workspace: Workspace, parent: Parent): Promise<string[]> {
  const { host, manifest } = workspace;
  if (workspace.hasFiles) await workspace.save();
  const pending: Repository[] = [];
  for (const repository of manifest.repositories)
    if (await workspace.differs(repository, "merged")) pending.push(repository);
  if (pending.length === 0) return [];
  return withLock(mergeLockOf(host.home, manifest.source), () => mergePending(workspace, pending, parent));
}
