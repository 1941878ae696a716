// Makes a workspace: what the parent sees at this moment, ready to run.
import { mkdir } from "node:fs/promises";
import { join, relative } from "node:path";
import pLimit from "p-limit";
import { invalidRequest } from "../../../protocol/errors.ts";
import type { ThreadSettings } from "../../../protocol/settings.ts";
import type { Worktree } from "../../../protocol/thread.ts";
import { isWithin, realPathOf } from "../files/paths.ts";
import { workingFolderOf } from "../sandbox/layout.ts";
import { bringEmptyFolders, bringIgnored } from "./ignored.ts";
import { checkoutFolder, type Manifest, type Repository, stateFolder, workspaceAround } from "./manifest.ts";
import { BRANCH_PREFIX, initOwnGit } from "./own-git.ts";
import { commitOf, findCheckout, sightOf, snapshotBetweenMerges } from "./source.ts";
import { type Host, type Snapshot, Workspace } from "./workspace.ts";

export interface WorkspaceRequest extends Pick<Manifest, "id" | "confined" | "rootSettings" | "settingUp"> {
  /** The start of its branch's name. */
  name: string;
  /** The settings that the thread would have in its parent's folder. What they hide is not copied. */
  settings: ThreadSettings;
  /** A commit to start from, in place of the parent's files. */
  base?: string | null;
}

export interface NewWorkspace {
  worktree: Worktree;
  /** The folder in it that matches the parent's. */
  cwd: string;
}

/** Checkouts are bound by the disk, so more at once would only add processes. */
const withinLimit = pLimit(8);

/** The commit that each repository starts from. Under `base`, a submodule's is the one that `base` records. */
async function startingCommits(snapshots: Snapshot[], base: string | null | undefined): Promise<Map<Snapshot, string>> {
  const commits = new Map<Snapshot, string>();
  for (const snapshot of snapshots) {
    const { folder, git } = snapshot;
    const outer = [...commits].findLast(([other]) => other.folder === "" || folder.startsWith(`${other.folder}/`));
    if (!base) commits.set(snapshot, await commitOf(snapshot));
    else if (!outer) {
      const commit = await git.resolve(base);
      if (!commit) throw invalidRequest(`The base ${base} names no commit of the repository.`);
      commits.set(snapshot, commit);
    } else {
      const [{ git: outerGit, folder: outerFolder }, outerCommit] = outer;
      const recorded = await outerGit.attempt(["rev-parse", `${outerCommit}:${relative(outerFolder, folder)}`]);
      const commit = recorded.code === 0 && (await git.resolve(recorded.stdout.toString().trim()));
      if (commit) commits.set(snapshot, commit);
    }
  }
  return commits;
}

async function create(host: Host, request: WorkspaceRequest): Promise<NewWorkspace> {
  const { home } = host;
  const { id, settings, confined, rootSettings, settingUp } = request;
  const [path, scratch] = [checkoutFolder(home, id), stateFolder(home, id)];
  for (const folder of [scratch, checkoutFolder(home, "")]) await mkdir(folder, { recursive: true, mode: 0o700 });
  if (settings.environments.length === 0) throw invalidRequest("A thread with no environment cannot have a worktree.");
  const from = realPathOf(workingFolderOf(settings));
  const parent = workspaceAround(home, from);
  const source = parent?.path ?? (await findCheckout(host, from)).top;

  const sees = sightOf(home, settings);
  // A repository of dotfiles, for one, would have the whole home copied.
  if (!sees(source)) throw invalidRequest(`A worktree cannot be made of ${source}: a sandbox shows only part of it.`);
  const commits = await startingCommits(await snapshotBetweenMerges(host, source, { sees, scratch }), request.base);
  const branch = `${BRANCH_PREFIX}${request.name.replace(/\W+/g, "-").slice(0, 100)}-${id.slice(-12)}`;
  const [top, ...submodules] = Array.from(commits, ([{ folder, gitDir }, base]): Repository => {
    return { folder, gitDir, branch, base, merged: base, tip: base, unresolved: [] };
  });
  if (!top) throw invalidRequest(`The workspace ${source} has been closed.`);
  const origin = parent?.origin ?? source;
  const repositories: Manifest["repositories"] = [top, ...submodules];
  const workspace = new Workspace(host, {
    id,
    path,
    source,
    origin,
    repositories,
    layers: [],
    confined,
    rootSettings,
    settingUp,
  });

  for (const repository of repositories) {
    const folder = join(path, repository.folder);
    if (realPathOf(folder) !== folder) throw invalidRequest(`The submodule ${repository.folder} lies behind a link.`);
    await mkdir(folder, { recursive: true });
    const git = await workspace.gitOfFiles(repository);
    await git.run(["read-tree", "--reset", "-u", repository.base]);
    await Promise.all([
      initOwnGit(git, repository, join(folder, ".git"), workspace.indexOf(repository)),
      bringIgnored(workspace, repository, { sees, parent, rules: settings.sandboxRules?.paths ?? [] }),
    ]);
    if (!request.base) await bringEmptyFolders(workspace, repository, sees);
  }
  const cwd = realPathOf(join(path, relative(source, from)));
  if (!isWithin(cwd, path)) throw invalidRequest(`In the new workspace, ${from} is a link out of the repository.`);
  await mkdir(cwd, { recursive: true });
  await workspace.publish(top, top.tip);
  return { worktree: { path, branch, gitDir: join(path, ".git"), repository: source, baseCommit: top.base }, cwd };
}

/** After a failure, `discardWorkspace` removes what it had made. */
export const createWorkspace = (host: Host, request: WorkspaceRequest): Promise<NewWorkspace> =>
  withinLimit(create, host, request);
