// Where a checkout's git data lies. A command may have planted any of the files that say so.
import { dirname, join, resolve } from "node:path";
import { entryAt, isWithin, lineageOf, realPathOf } from "../files/paths.ts";
import { readStart } from "../files/safe-files.ts";

const MAX_POINTER_BYTES = 8192;

/** Where a file such as `.git` or `commondir` points. */
function followPointer(file: string, prefix: string): string | undefined {
  try {
    const text = entryAt(file)?.isFile() ? readStart(file, MAX_POINTER_BYTES).toString().trim() : "";
    return text !== "" && text.startsWith(prefix)
      ? realPathOf(resolve(dirname(file), text.slice(prefix.length)))
      : undefined;
  } catch {
    return undefined;
  }
}

/** The git folder that a `.git` file names, then the one that it shares with other worktrees. */
export function foldersBehind(dotGit: string): string[] {
  const gitDir = followPointer(dotGit, "gitdir: ");
  const commonDir = gitDir && followPointer(join(gitDir, "commondir"), "");
  return [gitDir, commonDir].filter((folder) => folder !== undefined);
}

const isCheckout = (folder: string): boolean => {
  const entry = entryAt(join(folder, ".git"));
  return entry !== undefined && (entry.isFile() || entryAt(join(folder, ".git/HEAD")) !== undefined);
};

/**
 * The checkout around a real path, and the git folders elsewhere that it needs. One that holds the whole home, as a
 * repository of dotfiles does, does not count.
 */
export function repositoryOf(root: string, userHome: string): string[] {
  const checkouts = lineageOf(root).filter((folder) => !isWithin(userHome, folder) && isCheckout(folder));
  const [checkout] = checkouts;
  if (!checkout) return [];
  const dotGit = join(checkout, ".git");
  const [gitDir, commonDir] = foldersBehind(dotGit);
  if (!gitDir) return [checkout];
  // A worktree's git folder points back at it, and a submodule's lies in that of a checkout above.
  const isWorktree = commonDir === dirname(dirname(gitDir)) && followPointer(join(gitDir, "gitdir"), "") === dotGit;
  if (isWorktree) return [checkout, commonDir];
  const outerGitDirs = checkouts
    .slice(1)
    .flatMap((outer) => repositoryOf(outer, userHome).slice(1).concat(join(outer, ".git")));
  return outerGitDirs.some((outer) => isWithin(gitDir, outer)) ? [checkout, gitDir] : [checkout];
}
