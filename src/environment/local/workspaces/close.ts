// Frees a workspace's disk. Each step can be run again, so a crash at any point is mended by closing once more.
import { existsSync, readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { removeFolders } from "../files/remove-folders.ts";
import { checkoutFolder, type Repository, readManifest, stateFolder } from "./manifest.ts";
import { BRANCH_PREFIX } from "./own-git.ts";
import { branchState, clearStaleLock, type Host, lockOf, Workspace } from "./workspace.ts";

/** Another agent's branch does not count: it may be deleted in its turn. */
async function isSpent(workspace: Workspace, repository: Repository): Promise<boolean> {
  if (workspace.manifest.settingUp || !(await workspace.differs(repository, "merged"))) return true;
  const git = await workspace.git(repository);
  const holders = await git.line("for-each-ref", "--format=%(refname)", `--contains=${repository.tip}`, "refs/heads");
  return holders.split("\n").some((ref) => ref && !ref.startsWith(`refs/heads/${BRANCH_PREFIX}`));
}

async function removeSpentBranch(workspace: Workspace, repository: Repository): Promise<void> {
  const git = await workspace.git(repository);
  const { commit, isCheckedOut } = await branchState(git, repository.branch);
  await clearStaleLock(repository);
  if (commit !== repository.tip || isCheckedOut || !(await isSpent(workspace, repository))) return;
  await git.runToCompletion("update-ref", "-d", `refs/heads/${repository.branch}`, commit);
}

/** Commits what is left, and removes the files. A branch stays only if it holds work that has not been merged. */
export async function closeWorkspace(workspace: Workspace): Promise<void> {
  const { manifest, host } = workspace;
  if (workspace.hasFiles && !manifest.settingUp) await workspace.save();
  manifest.closed = true;
  await workspace.write();
  for (const repository of manifest.repositories)
    if (existsSync(repository.gitDir)) await removeSpentBranch(workspace, repository);
  const state = stateFolder(host.home, manifest.id);
  const kept = ["manifest.json", basename(lockOf(host.home, manifest.id))];
  const spare = readdirSync(state).filter((name) => !kept.includes(name));
  await removeFolders([manifest.path, ...spare.map((name) => join(state, name))]);
}

/** Closes the workspace of a thread that is gone, or that never came to be, and forgets it. */
export async function discardWorkspace(host: Host, id: string): Promise<void> {
  if (readManifest(host.home, id)) await Workspace.use(host, id, closeWorkspace);
  await removeFolders([checkoutFolder(host.home, id), stateFolder(host.home, id)]);
}
