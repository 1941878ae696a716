// Heddle 0.1 gave a subagent a linked worktree of the user's repository. One becomes a workspace at its first use.
import { existsSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Worktree } from "../../../protocol/thread.ts";
import { entryAt, isWithin } from "../files/paths.ts";
import { withLock } from "./lock.ts";
import { type Manifest, type Repository, readManifest, stateFolder, workspaceAround } from "./manifest.ts";
import { initOwnGit } from "./own-git.ts";
import { type Host, lockOf, Workspace } from "./workspace.ts";

async function manifestOf(host: Host, id: string, worktree: Worktree): Promise<Manifest> {
  const { path, branch, repository: source, baseCommit: base } = worktree;
  const gitDir = dirname(dirname(worktree.gitDir));
  const repository: Repository = { folder: "", gitDir, branch, base, merged: base, tip: base, unresolved: [] };
  const origin = workspaceAround(host.home, source)?.origin ?? source;
  const manifest: Manifest = { id, path, source, origin, repositories: [repository], layers: [], confined: true };
  repository.tip =
    (await (await new Workspace(host, manifest).git(repository)).resolve(`refs/heads/${branch}`)) ?? base;
  return manifest;
}

/** Does nothing for a workspace that was made as one. It can be run again after a crash. */
export async function convertLinkedWorktree(host: Host, id: string, worktree: Worktree): Promise<void> {
  const isConverted = (): boolean => !existsSync(worktree.gitDir) && readManifest(host.home, id) !== null;
  if (isWithin(worktree.gitDir, worktree.path) || isConverted()) return;
  await withLock(lockOf(host.home, id), async () => {
    const workspace = new Workspace(host, readManifest(host.home, id) ?? (await manifestOf(host, id, worktree)));
    const [repository] = workspace.manifest.repositories;
    const dotGit = join(worktree.path, ".git");
    if (workspace.hasFiles && !entryAt(dotGit)?.isDirectory()) {
      const git = await workspace.gitOfFiles(repository);
      await git.run(["read-tree", repository.tip]);
      const draft = join(stateFolder(host.home, id), "git");
      await initOwnGit(git, repository, draft, workspace.indexOf(repository));
      await rm(dotGit, { force: true });
      await rename(draft, dotGit);
    }
    await workspace.write();
    await rm(worktree.gitDir, { recursive: true, force: true });
  });
}
