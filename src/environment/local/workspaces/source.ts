// What a workspace's parent sees: the user's checkout with its submodules, or another workspace.
import { randomUUID } from "node:crypto";
import { cp, rm } from "node:fs/promises";
import { join } from "node:path";
import { invalidRequest } from "../../../protocol/errors.ts";
import { entryAt, isWithin, realPathOf } from "../files/paths.ts";
import { buildPolicy } from "../sandbox/build-policy.ts";
import type { SandboxSettings } from "../sandbox/layout.ts";
import { isVisible } from "../sandbox/policy.ts";
import { Git } from "./git.ts";
import { mergeLockOf, withLock } from "./lock.ts";
import { workspaceAround } from "./manifest.ts";
import { stageAll } from "./stage.ts";
import { type Host, type Snapshot, Workspace } from "./workspace.ts";

export interface Checkout {
  top: string;
  /** Holds its index. */
  gitDir: string;
  /** Holds its objects and branches. */
  commonDir: string;
  head: string;
}

/** Whether a thread may read a real path. */
export type Sees = (path: string) => boolean;

/** A full-access thread's children have a sandbox, which must not show them a copy of credentials or of the home. */
export function sightOf(home: string, settings: SandboxSettings, ...roots: string[]): Sees {
  const sandbox = { type: "readOnly", networkAccess: false } as const;
  const policy = buildPolicy({
    home,
    settings: { ...settings, sandbox, workspaceRoots: [...settings.workspaceRoots, ...roots] },
  });
  return (path) => isVisible(policy.fileAccess(path));
}

/** The checkout around a real path. */
export async function findCheckout({ home, launcher }: Host, cwd: string): Promise<Checkout> {
  const paths = ["--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir"];
  const query = ["rev-parse", ...paths, "--verify", "--quiet", "HEAD"];
  const { stdout, stderr, error } = await new Git(launcher, cwd).attempt(query);
  const [top, gitDir, commonDir, head] = stdout.toString().split("\n");
  if (!top || !gitDir || !commonDir || !isWithin(cwd, top)) {
    const cause = error ?? stderr.toString().trim();
    throw invalidRequest(
      `A worktree needs a git repository, and ${cwd} is not in one. Share the workspace instead. ${cause}`.trim(),
    );
  }
  if (!head) throw invalidRequest(`A worktree needs a commit to start from. Make a first one in ${top}.`);
  // An agent can plant a `.git` file, and a checkout would show it whichever repository that names.
  const sandbox = { type: "readOnly", networkAccess: false } as const;
  const policy = buildPolicy({ home, settings: { sandbox, cwd: top, workspaceRoots: [], environments: [] } });
  if (!isVisible(policy.accessTo(realPathOf(commonDir))))
    throw invalidRequest(`A worktree cannot be made from ${commonDir}: the sandbox hides it.`);
  return { top, gitDir, commonDir: realPathOf(commonDir), head };
}

async function snapshotCheckout(
  host: Host,
  { top, gitDir, commonDir, head }: Checkout,
  folder: string,
  { sees, scratch }: SourceView,
): Promise<Snapshot[]> {
  const index = join(scratch, `index-${randomUUID()}`);
  // git tells by the index's own time which files may have changed without their times showing it.
  if (entryAt(join(gitDir, "index"))) await cp(join(gitDir, "index"), index, { preserveTimestamps: true });
  const git = await new Git(host.launcher, top, gitDir).disarm();
  const { tree, submodules } = await stageAll(git.withIndex(index), { includes: sees }).finally(() =>
    rm(index, { force: true }),
  );
  const snapshots: Snapshot[] = [{ folder, gitDir: commonDir, git, head, tree }];
  for (const submodule of submodules) {
    const path = join(top, submodule.folder);
    if (!sees(path) || realPathOf(path) !== path || !entryAt(join(path, ".git"))) continue;
    const inner = await findCheckout(host, path);
    if (inner.top !== path) continue;
    snapshots.push(...(await snapshotCheckout(host, inner, join(folder, submodule.folder), { sees, scratch })));
  }
  return snapshots;
}

export interface SourceView {
  sees: Sees;
  /** A folder for temporary files. */
  scratch: string;
}

/** The parent's files as they are now, outer repositories first. Its index, refs and files are left alone. */
export async function snapshotSource(host: Host, top: string, view: SourceView): Promise<Snapshot[]> {
  const parent = workspaceAround(host.home, top);
  if (!entryAt(top)) throw invalidRequest(`The parent's checkout ${top} is gone. The work is on its git branch.`);
  if (!parent) {
    const checkout = await findCheckout(host, top);
    if (checkout.top !== top) throw invalidRequest(`${top} is no longer the top of a git checkout.`);
    return snapshotCheckout(host, checkout, "", view);
  }
  return Workspace.use(host, parent.id, async (workspace) => {
    const snapshots: Snapshot[] = [];
    for (const repository of workspace.manifest.repositories)
      if (workspace.holds(repository)) snapshots.push(await workspace.snapshot(repository, view.sees));
    return snapshots;
  });
}

/** The same, with none of a merge that is under way, or all of it. */
export const snapshotBetweenMerges = (host: Host, top: string, view: SourceView): Promise<Snapshot[]> =>
  withLock(mergeLockOf(host.home, top), () => snapshotSource(host, top, view));

/** A commit with all of a snapshot's files. */
export async function commitOf({ git, head, tree }: Snapshot): Promise<string> {
  return tree === (await git.treeOf(head)) ? head : git.commit(tree, [head], "Take over the parent's uncommitted work");
}
