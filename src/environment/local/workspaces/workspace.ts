// A workspace under its lock, and how its work gets from its files to a branch of the user's repository.
import { existsSync } from "node:fs";
import { readFile, rm } from "node:fs/promises";
import { basename, dirname, join, relative } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { invalidRequest } from "../../../protocol/errors.ts";
import { entryAt, realPathOf } from "../files/paths.ts";
import type { Launcher } from "../process/launcher.ts";
import { decodeName, Git } from "./git.ts";
import { withLock } from "./lock.ts";
import { type Manifest, type Repository, readManifest, stateFolder, writeManifest } from "./manifest.ts";
import { OwnGit } from "./own-git.ts";
import { GITLINK, type StageOptions, stageAll } from "./stage.ts";

export interface Host {
  home: string;
  launcher: Launcher;
}

/** A repository's files at one moment. */
export interface Snapshot {
  folder: string;
  gitDir: string;
  git: Git;
  /** The newest commit, which may lack some of `tree`. */
  head: string;
  tree: string;
}

/** git waits this long for the lock of a ref. One that is older was left by a killed process. */
const STALE_LOCK_MS = 100;
const MAX_NAMED_FILES = 3;

/** Commits are bound by the disk, so more at once would only add processes. */
const withinLimit = pLimit(8);

export const lockOf = (home: string, id: string): string => join(stateFolder(home, id), "lock");

export class Workspace {
  readonly host: Host;
  readonly manifest: Manifest;
  readonly #gits = new Map<Repository, Promise<Git>>();

  constructor(host: Host, manifest: Manifest) {
    this.host = host;
    this.manifest = manifest;
  }

  /** A child's lock is always taken before its parent's. */
  static use<Result>(host: Host, id: string, work: (workspace: Workspace) => Promise<Result>): Promise<Result> {
    return withLock(lockOf(host.home, id), () => {
      const manifest = readManifest(host.home, id);
      if (!manifest) throw invalidRequest(`The workspace of thread ${id} has been removed.`);
      return work(new Workspace(host, manifest));
    });
  }

  get hasFiles(): boolean {
    return !this.manifest.closed && existsSync(this.manifest.path);
  }

  /** The user's repository, disarmed. Its work tree is its git folder, so it is for objects and refs alone. */
  git(repository: Repository): Promise<Git> {
    const { gitDir } = repository;
    return this.#gits.getOrInsertComputed(repository, () => new Git(this.host.launcher, gitDir, gitDir).disarm());
  }

  /** The same with the workspace's files, and an index of the server's own for them. */
  async gitOfFiles(repository: Repository): Promise<Git> {
    await rm(`${this.indexOf(repository)}.lock`, { force: true });
    return (await this.git(repository)).withIndex(
      this.indexOf(repository),
      join(this.manifest.path, repository.folder),
    );
  }

  ownGit(repository: Repository): OwnGit {
    return new OwnGit(this.host.launcher, this.host.home, this.manifest, repository);
  }

  indexOf(repository: Repository): string {
    return join(
      stateFolder(this.host.home, this.manifest.id),
      `index-${this.manifest.repositories.indexOf(repository)}`,
    );
  }

  /** False once the agent has removed a submodule's folder, or put a link in its place. */
  holds({ folder }: Repository): boolean {
    const path = join(this.manifest.path, folder);
    return this.hasFiles && realPathOf(path) === path && entryAt(path)?.isDirectory() === true;
  }

  write(): Promise<void> {
    return writeManifest(this.host.home, this.manifest);
  }

  /** The work as it stands, with nothing committed for it. */
  async snapshot(repository: Repository, includes?: StageOptions["includes"]): Promise<Snapshot> {
    const { folder, gitDir, tip, base } = repository;
    const objects = await this.git(repository);
    if (!this.holds(repository)) return { folder, gitDir, git: objects, head: tip, tree: await objects.treeOf(tip) };
    const git = await this.gitOfFiles(repository);
    const head = await this.ownGit(repository).exportTo(git, tip);
    await git.run(["read-tree", "--reset", head]);
    // A repository that the agent made would be lost with the workspace, so its files count as plain ones.
    const added = head === base ? [] : await changesBetween(git, base, head);
    const made = added.filter(({ from, to }) => to === GITLINK && from !== GITLINK).map(({ name }) => decodeName(name));
    const isSubmodule = (name: string): boolean => !made.includes(name) || !entryAt(join(git.cwd, name, ".git"));
    return { folder, gitDir, git, head, tree: (await stageAll(git, { includes, isSubmodule })).tree };
  }

  /** Commits what is left, and brings the branch up to date. Without a subject, the commit names its files. */
  async save(subject?: string): Promise<void> {
    // A submodule goes first, since the repository around it records its newest commit.
    for (const repository of this.manifest.repositories.toReversed()) {
      const before = repository.tip;
      if (this.holds(repository)) await withinLimit(() => this.#commit(repository, subject));
      if (repository.tip !== before || (await this.differs(repository, "merged")))
        await this.publish(repository, before);
    }
  }

  /** Whether the newest commit's files differ from those of an earlier one. */
  async differs(repository: Repository, from: "base" | "merged"): Promise<boolean> {
    if (repository[from] === repository.tip) return false;
    return (await changesBetween(await this.git(repository), repository[from], repository.tip)).length > 0;
  }

  /**
   * Points the branch at the tip, and records both. A branch that the user has checked out or committed to is theirs
   * from then on, and the work goes to a new one.
   */
  async publish(repository: Repository, before: string): Promise<void> {
    const git = await this.git(repository);
    const { tip } = repository;
    let { commit, isCheckedOut } = await branchState(git, repository.branch);
    if (commit && commit !== tip) {
      const isOurs = commit === before || (await git.attempt(["merge-base", "--is-ancestor", commit, tip])).code === 0;
      if (isCheckedOut || !isOurs) {
        repository.branch += `-${tip.slice(0, 7)}`;
        commit = (await branchState(git, repository.branch)).commit;
      }
    }
    await this.write();
    if (commit === tip) return;
    await clearStaleLock(repository);
    await git.run(["update-ref", `refs/heads/${repository.branch}`, tip, commit]);
  }

  async #commit(repository: Repository, subject: string | undefined): Promise<void> {
    const { git, head, tree: staged } = await this.snapshot(repository);
    const tree = (await this.#recordSubmodules(repository, git)) ? await git.line("write-tree") : staged;
    const changes = await changesBetween(git, head, tree);
    repository.tip = changes.length > 0 ? await git.commit(tree, [head], subject ?? describe(changes)) : head;
    if (repository.tip === head) return;
    await this.ownGit(repository).adopt(repository.tip, await readFile(this.indexOf(repository)));
  }

  async #recordSubmodules(outer: Repository, git: Git): Promise<boolean> {
    const { repositories } = this.manifest;
    const around = ({ folder }: Repository): Repository | undefined =>
      repositories.findLast((other) => other.folder === "" || folder.startsWith(`${other.folder}/`));
    const moved = repositories
      .slice(1)
      .filter((inner) => around(inner) === outer && inner.tip !== inner.base && this.holds(inner));
    for (const { folder, tip } of moved)
      await git.run([
        "update-index",
        "--add",
        "--replace",
        "--cacheinfo",
        GITLINK,
        tip,
        relative(outer.folder, folder),
      ]);
    return moved.length > 0;
  }
}

export interface Change {
  /** As `Git.entries` gives it. */
  name: string;
  /** git's modes, where `NO_FILE` stands for none. */
  from: string;
  to: string;
}

export const NO_FILE = "000000";

export async function changesBetween(git: Git, older: string, newer: string): Promise<Change[]> {
  const entries = await git.entries("diff-tree", "-z", "-r", "--no-renames", "--ignore-submodules=none", older, newer);
  return entries.flatMap((name, index) => {
    const [from = "", to = ""] = index % 2 === 1 ? (entries[index - 1] ?? "").slice(1).split(" ") : [];
    return from ? [{ name, from, to }] : [];
  });
}

function describe(changes: Change[]): string {
  const all = (side: "from" | "to"): boolean => changes.every((change) => change[side] === NO_FILE);
  const names = changes.slice(0, MAX_NAMED_FILES).map(({ name }) => basename(decodeName(name)));
  const more = changes.length > names.length ? [`${changes.length - names.length} more`] : [];
  const verb = all("from") ? "Add" : all("to") ? "Remove" : "Change";
  return `${verb} ${new Intl.ListFormat("en-GB").format([...names, ...more])}`;
}

/** `commit` is empty if there is no such branch. */
export async function branchState(git: Git, branch: string): Promise<{ commit: string; isCheckedOut: boolean }> {
  const line = await git.line("for-each-ref", "--format=%(objectname) %(worktreepath)", `refs/heads/${branch}`);
  return { commit: line.split(" ")[0] ?? "", isCheckedOut: line.includes(" ") };
}

export async function clearStaleLock({ gitDir, branch }: Repository): Promise<void> {
  const lock = join(gitDir, "refs/heads", `${branch}.lock`);
  if (!entryAt(lock) || realPathOf(dirname(lock)) !== dirname(lock)) return;
  await sleep(STALE_LOCK_MS);
  await rm(lock, { force: true });
}
