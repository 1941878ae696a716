// Turns the files of a work tree into a git tree. `git add` will not do: it runs git in each nested repository, under
// a config that an agent may have written, and leaves out that repository's files.
import { join } from "node:path";
import { entryAt } from "../files/paths.ts";
import { decodeName, type Git, nameList } from "./git.ts";

export const GITLINK = "160000";
const PLACEHOLDER = ".heddle-placeholder";

export interface StageOptions {
  /** A file that fails this stays as the index has it. */
  includes?(path: string): boolean;
  /** Whether a folder that the index names as a submodule is one. Any other is staged as plain files. */
  isSubmodule?(folder: string): boolean;
}

export interface Staged {
  tree: string;
  submodules: { folder: string; commit: string }[];
}

async function updateIndex(git: Git, names: readonly string[], ...options: string[]): Promise<void> {
  if (names.length > 0) await git.run(["update-index", "-z", ...options], nameList(names));
}

/** git lists a nested repository as one folder, unless the index has an entry in it. So each gets one for a moment. */
async function listUntracked(git: Git): Promise<string[]> {
  const placeholders: string[] = [];
  for (;;) {
    const names = await git.entries("ls-files", "-z", "--others", "--exclude-standard");
    const added = names.filter((name) => name.endsWith("/")).map((folder) => folder + PLACEHOLDER);
    if (added.every((name) => placeholders.includes(name))) {
      await updateIndex(git, placeholders, "--force-remove", "--stdin");
      return names.filter((name) => !name.endsWith("/"));
    }
    const empty = await git.line("hash-object", "-w", "/dev/null");
    const entries = added.map((name) => `100644 ${empty}\t${name}`);
    await updateIndex(git, entries, "--index-info");
    placeholders.push(...added);
  }
}

/** Brings `git`'s index up to its work tree, but for what is ignored. */
export async function stageAll(git: Git, { includes, isSubmodule }: StageOptions = {}): Promise<Staged> {
  const pathOf = (name: string): string => join(git.cwd, decodeName(name));
  const included = (names: string[]): string[] => (includes ? names.filter((name) => includes(pathOf(name))) : names);
  const changed = (filter: string): Promise<string[]> =>
    git.entries("diff-files", "-z", "--name-only", "--ignore-submodules=all", `--diff-filter=${filter}`);

  const submodules: Staged["submodules"] = [];
  const plainFolders: string[] = [];
  const unwatched: string[] = [];
  for (const entry of await git.entries("ls-files", "-z", "--stage", "-v")) {
    if (entry.startsWith("H 1") && !entry.startsWith(`H ${GITLINK}`)) continue;
    const [, tag, mode, commit = "", name = ""] = /^(.) (\d+) (\w+) \d\t(.*)$/s.exec(entry) ?? [];
    if (mode !== GITLINK) {
      if (tag !== "M" && entryAt(pathOf(name))) unwatched.push(name);
    } else if (isSubmodule?.(decodeName(name)) === false) plainFolders.push(name);
    else submodules.push({ folder: decodeName(name), commit });
  }
  // These flags hide a file's edits from git, and a merge would then overwrite them.
  for (const flag of ["--no-assume-unchanged", "--no-skip-worktree"])
    await updateIndex(git, unwatched, flag, "--stdin");

  const [deleted, modified] = await Promise.all([changed("D"), changed("d")]);
  await updateIndex(git, [...included(deleted), ...plainFolders], "--force-remove", "--stdin");
  const present = included([...modified, ...(await listUntracked(git))]);
  await updateIndex(git, present, "--add", "--remove", "--replace", "--stdin");
  return { tree: await git.line("write-tree"), submodules };
}
