// Merges a workspace's work into its parent's files: all of it, or none.
import { join, relative } from "node:path";
import { invalidRequest } from "../../../protocol/errors.ts";
import type { Environment } from "../../environment.ts";
import { recoverLeftovers } from "../files/leftovers.ts";
import { type Plan, planChanges, removeEmptied } from "./file-changes.ts";
import { decodeName, type Git, outputOf } from "./git.ts";
import { mergeLockOf, withLock } from "./lock.ts";
import { type Repository, stateFolder } from "./manifest.ts";
import { type Sees, type SourceView, snapshotSource } from "./source.ts";
import { GITLINK } from "./stage.ts";
import { MARKER_PATTERN, mergeTrees } from "./three-way.ts";
import { changesBetween, type Workspace } from "./workspace.ts";

const MAX_ATTEMPTS = 5;

export interface Parent {
  /** Under the parent's own policy. */
  environment: Environment;
  sees: Sees;
}

async function stillMarked(git: Git, { unresolved, tip }: Repository): Promise<string[]> {
  if (unresolved.length === 0) return [];
  const result = await git.attempt(["grep", "-z", "-l", "--no-color", "-E", MARKER_PATTERN, tip, "--", ...unresolved]);
  // Exit code 1 means no match.
  const stdout = result.code === 1 ? "" : outputOf(result, "git grep failed");
  return unresolved.filter((name) => stdout.includes(`${tip}:${name}\0`));
}

/** Only the index could record that a submodule has come, gone, or moved while it was not checked out. */
async function refuseSubmoduleChanges(workspace: Workspace, repository: Repository): Promise<void> {
  const { folder, merged, tip, branch } = repository;
  for (const { name, from, to } of await changesBetween(await workspace.git(repository), merged, tip)) {
    const path = join(folder, decodeName(name));
    const isMergedApart = from === to && workspace.manifest.repositories.some((inner) => inner.folder === path);
    if ((from === GITLINK || to === GITLINK) && !isMergedApart)
      throw invalidRequest(
        `Nothing was merged: the work changes the submodule ${path} itself. Merge ${branch} with git.`,
      );
  }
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

async function mergePending(workspace: Workspace, pending: Repository[], parent: Parent): Promise<string[]> {
  const { host, manifest } = workspace;
  const view = { sees: parent.sees, scratch: stateFolder(host.home, manifest.id) };
  recoverLeftovers(host.home);
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const plan = await planMerge(workspace, pending, view);
    if (plan === "stale") continue;
    if (plan.conflicts.length > 0) return plan.conflicts.sort();
    for (const { path } of plan.changes) {
      if (parent.sees(path) && (await parent.environment.access(path)) === "write") continue;
      const name = relative(manifest.source, path);
      throw invalidRequest(`Nothing was merged: the work changes ${name}, which the parent's sandbox cannot write.`);
    }
    if (!(await parent.environment.write(plan.changes))) continue;
    for (const repository of pending) Object.assign(repository, { merged: repository.tip, unresolved: [] });
    await workspace.write();
    await removeEmptied(plan.changes, manifest.source, parent.environment.cwd);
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
  for (const repository of pending) await refuseSubmoduleChanges(workspace, repository);
  return withLock(mergeLockOf(host.home, manifest.source), () => mergePending(workspace, pending, parent));
}
