// A subagent's own git worktree, whose changes come back as a branch.
import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, rm } from "node:fs/promises";
import { dirname, join, relative, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { invalidRequest } from "../../../protocol/errors.ts";
import type { Worktree } from "../../../protocol/thread.ts";
import { inOrder } from "../../../support/in-order.ts";
import { isWithin, realPathOf } from "../files/paths.ts";
import type { Launcher } from "../process/launcher.ts";
import { buildPolicy } from "../sandbox/build-policy.ts";
import { isVisible } from "../sandbox/policy.ts";
import { Git } from "./git.ts";

export interface WorktreeRequest {
  home: string;
  /** The parent's working folder. */
  cwd: string;
  threadId: string;
  agentPath: string;
  /** The parent's own worktree, if it has one. */
  parent: Worktree | null;
}

const BRANCH_PREFIX = "heddle/";
const ADD_ATTEMPTS = 5;

/** Checkouts are bound by the disk, so more at once would only add processes. */
const withinLimit = pLimit(8);

const commonDirOf = (worktree: Worktree): string => dirname(dirname(worktree.gitDir));

const gitIn = (launcher: Launcher, { path, gitDir }: Worktree): Promise<Git> =>
  new Git(launcher, path, gitDir).disarm();

async function locate(git: Git, cwd: string): Promise<{ repository: string; commonDir: string; baseCommit: string }> {
  const query = ["--path-format=absolute", "--show-toplevel", "--git-common-dir", "--verify", "--quiet", "HEAD"];
  const { stdout, stderr, error } = await git.attempt(["rev-parse", ...query]);
  const [repository, commonDir, baseCommit] = stdout.toString().split("\n");
  if (!repository || !commonDir || !isWithin(cwd, repository)) {
    const cause = error ?? stderr.toString().trim();
    throw invalidRequest(
      `A worktree needs a git repository, and ${cwd} is not in one. Share the workspace instead. ${cause}`.trim(),
    );
  }
  if (!baseCommit) throw invalidRequest(`A worktree needs a commit to start from. Make a first one in ${repository}.`);
  return { repository, commonDir, baseCommit };
}

/** git fails if it meets a worktree that another git is halfway through adding, as one of another server may be. */
async function register(git: Git, path: string, branch: string): Promise<void> {
  const add = ["worktree", "add", "--quiet", "--no-checkout", path, branch];
  for (let attempt = 1; attempt < ADD_ATTEMPTS; attempt++) {
    if ((await git.attempt(add)).code === 0) return;
    await sleep(attempt * 20);
  }
  await git.run(add);
}

async function discard(worktree: Worktree): Promise<void> {
  await rm(worktree.path, { recursive: true, force: true });
  await inOrder(commonDirOf(worktree), () => rm(worktree.gitDir, { recursive: true, force: true }));
}

async function create(launcher: Launcher, request: WorktreeRequest): Promise<{ worktree: Worktree; cwd: string }> {
  const { home, threadId, agentPath, parent } = request;
  const from = realPathOf(request.cwd);
  const git = await (parent ? gitIn(launcher, parent) : new Git(launcher, from).disarm());
  const { repository, commonDir, baseCommit } = await locate(git, from);
  // An agent can plant a `.git` file, and a checkout would show it whichever repository that names.
  const sandbox = { type: "readOnly", networkAccess: false } as const;
  const policy = buildPolicy({ home, settings: { sandbox, cwd: repository, workspaceRoots: [], environments: [] } });
  if (!parent && !isVisible(policy.accessTo(realPathOf(commonDir)))) {
    throw invalidRequest(`A worktree cannot be made from ${commonDir}: the sandbox hides it.`);
  }

  const path = join(realPathOf(home), "worktrees", threadId);
  const name = agentPath.replace(/^\/root\//, "").replace(/\W+/g, "-");
  const branch = `${BRANCH_PREFIX}${name.slice(0, 100)}-${threadId.slice(-12)}`;
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  await git.run(["update-ref", `refs/heads/${branch}`, baseCommit, ""]);
  let worktree: Worktree | undefined;
  try {
    await inOrder(commonDir, () => register(git, path, branch));
    // No agent has been here yet, so this once the file can be believed.
    const gitDir = resolve(path, (await readFile(join(path, ".git"), "utf8")).replace(/^gitdir: |\n$/g, ""));
    worktree = { path, branch, gitDir, repository, baseCommit };
    await (await gitIn(launcher, worktree)).run(["read-tree", "--reset", "-u", "HEAD"]);

    const cwd = realPathOf(join(path, relative(repository, from)));
    if (!isWithin(cwd, path)) throw invalidRequest(`In the last commit, ${from} is a link out of the repository.`);
    await mkdir(cwd, { recursive: true });
    return { worktree, cwd };
  } catch (error) {
    if (worktree) await discard(worktree);
    await git.attempt(["update-ref", "-d", `refs/heads/${branch}`, baseCommit]);
    throw error;
  }
}

/** Checks out the parent's last commit under `<home>/worktrees/`, on a new branch. `cwd` matches the parent's. */
export const createWorktree = (
  launcher: Launcher,
  request: WorktreeRequest,
): Promise<{ worktree: Worktree; cwd: string }> => withinLimit(create, launcher, request);

/** `git add` would run git in each nested repository, under a config that the agent may have written. */
async function stageAll(git: Git): Promise<void> {
  const update = async (names: string[], ...options: string[]): Promise<void> => {
    const input = Buffer.from(`${names.join("\0")}\0`, "latin1");
    if (names.length > 0) await git.run(["update-index", ...options, "-z", "--stdin"], input);
  };
  const changed = (filter: string): Promise<string[]> =>
    git.entries("diff-files", "-z", "--name-only", "--ignore-submodules=all", `--diff-filter=${filter}`);

  await update(await changed("D"), "--force-remove");
  const [modified, untracked] = await Promise.all([
    changed("d"),
    git.entries("ls-files", "-z", "--others", "--exclude-standard"),
  ]);
  // A nested repository is listed as a folder.
  await update([...modified, ...untracked.filter((name) => !name.endsWith("/"))], "--add", "--remove", "--replace");
}

/** Returns the tip of the branch, and whether its files differ from the base's. */
async function commit(git: Git, worktree: Worktree, message: string): Promise<{ tip: string; changed: boolean }> {
  const ref = `refs/heads/${worktree.branch}`;
  await stageAll(git);
  const [[tree = ""], [tip = "", tipTree, baseTree]] = await Promise.all([
    git.lines("write-tree"),
    git.lines("rev-parse", ref, `${ref}^{tree}`, `${worktree.baseCommit}^{tree}`),
  ]);
  const changed = tree !== baseTree;
  if (tree === tipTree) return { tip, changed };
  const text = Buffer.from(`${message.replaceAll("\0", "")}\n`);
  const next = (await git.run(["commit-tree", "--no-gpg-sign", "-p", tip, tree], text)).toString().trim();
  await git.run(["update-ref", ref, next, tip]);
  return { tip: next, changed };
}

/** Commits all that is not ignored to the worktree's branch. `changed` says that the branch differs from its base. */
export async function commitWorktree(
  launcher: Launcher,
  worktree: Worktree,
  message: string,
): Promise<{ changed: boolean }> {
  const save = async (): Promise<{ changed: boolean }> => commit(await gitIn(launcher, worktree), worktree, message);
  const { changed } = await inOrder(worktree.path, () => withinLimit(save));
  return { changed };
}

/** Whether the folder holds anything that git does not: an ignored file, or a nested repository. */
async function holdsUntracked(git: Git, top: string): Promise<boolean> {
  const tracked = new Set([".git", ...(await git.entries("ls-files", "-z"))]);
  const folders = [""];
  for (const folder of folders) {
    const path = Buffer.concat([Buffer.from(`${top}/`), Buffer.from(folder, "latin1")]);
    for (const entry of await readdir(path, { withFileTypes: true, encoding: "latin1" })) {
      if (entry.isDirectory()) folders.push(`${folder}${entry.name}/`);
      else if (!tracked.has(folder + entry.name)) return true;
    }
  }
  return false;
}

/** Another agent's branch does not count: it may be deleted in its turn. */
async function isMerged(git: Git, tip: string): Promise<boolean> {
  const branches = await git.lines("for-each-ref", "--format=%(refname)", `--contains=${tip}`, "refs/heads");
  return branches.some((ref) => !ref.startsWith(`refs/heads/${BRANCH_PREFIX}`));
}

/** Commits what is left, then removes the folder and the branch, each only if no work would go with it. */
export function removeWorktree(launcher: Launcher, worktree: Worktree): Promise<void> {
  const remove = async (): Promise<void> => {
    if (!existsSync(worktree.path)) return;
    const git = await gitIn(launcher, worktree);
    const { tip } = await commit(git, worktree, "Save the work left in a subagent's worktree");
    if (await holdsUntracked(git, worktree.path)) return;
    if (tip === worktree.baseCommit || (await isMerged(git, tip))) {
      await git.run(["update-ref", "-d", `refs/heads/${worktree.branch}`, tip]);
    }
    await discard(worktree);
  };
  return inOrder(worktree.path, () => withinLimit(remove));
}
