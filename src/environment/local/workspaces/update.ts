// Brings a workspace up to its parent's files, so that its agent can resolve a conflict where no one else works.

import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { invalidRequest } from "../../../protocol/errors.ts";
import type { Environment } from "../../environment.ts";
import { type Plan, planChanges, removeEmptied } from "./file-changes.ts";
import { stateFolder } from "./manifest.ts";
import { commitOf, type Sees, snapshotBetweenMerges } from "./source.ts";
import { mergeTrees } from "./three-way.ts";
import type { Workspace } from "./workspace.ts";

/** Returns the files that now hold conflict markers, or that one side removed and the other changed. */
export async function updateWorkspace(workspace: Workspace, environment: Environment, sees: Sees): Promise<string[]> {
  const { host, manifest } = workspace;
  if (!workspace.hasFiles) throw invalidRequest(`The workspace of thread ${manifest.id} is closed.`);
  await workspace.save();
  const view = { sees, scratch: stateFolder(host.home, manifest.id) };
  const snapshots = await snapshotBetweenMerges(host, manifest.source, view);
  const found: string[] = [];
  for (const repository of manifest.repositories) {
    const { folder, gitDir, merged, tip } = repository;
    const now = snapshots.find((snapshot) => snapshot.folder === folder && snapshot.gitDir === gitDir);
    if (!now || !workspace.holds(repository) || now.tree === (await now.git.treeOf(merged))) continue;
    const { tree, conflicts } = await mergeTrees(now.git, { base: merged, workspace: tip, parent: now.tree });
    const base = await commitOf(now);
    const commit =
      tip === repository.base ? base : await now.git.commit(tree, [tip, base], "Merge the parent's changes");
    const plan: Plan = { changes: [], conflicts: [] };
    await planChanges(plan, manifest.path, { git: now.git, folder, tree: tip }, commit, view.scratch);
    if (plan.conflicts.length > 0)
      throw invalidRequest(`Ignored files of the workspace are in the way of the update: ${plan.conflicts.join(", ")}`);
    // Recorded before any marker is written, so that no crash lets one into a merge.
    repository.unresolved = [...new Set([...repository.unresolved, ...conflicts])];
    await workspace.write();
    if (!(await environment.write(plan.changes))) throw invalidRequest("The workspace changed meanwhile. Try again.");
    await removeEmptied(plan.changes, manifest.path, environment.cwd);
    const git = await workspace.gitOfFiles(repository);
    await git.run(["read-tree", "--reset", commit]);
    await workspace.ownGit(repository).adopt(commit, await readFile(workspace.indexOf(repository)));
    Object.assign(repository, { base, merged: base, tip: commit });
    await workspace.publish(repository, tip);
    found.push(...conflicts.map((name) => join(folder, name)));
  }
  return found.sort();
}
