import { HeddleError } from "../../../protocol/errors.ts";
import { decodeName, type Git, outputOf } from "./git.ts";
import { GITLINK } from "./stage.ts";

export interface ThreeWay {
  /** With conflict markers, if there are conflicts. */
  tree: string;
  conflicts: string[];
}

const USAGE_EXIT_CODE = 129;

/** Matches a line that `mergeTrees` puts around a conflict, and none that a project holds for its own reasons. */
export const MARKER_PATTERN = "^(<{7,}|>{7,}) [0-9a-f]{12}\\^\\{/(workspace|parent)\\}";

/** Merges in git's object store, and touches no file. A submodule is merged by itself, so it is no conflict here. */
export async function mergeTrees(git: Git, trees: Record<"base" | "workspace" | "parent", string>): Promise<ThreeWay> {
  // Before 2.40 git cannot be told the base, so it is given a history in which it can find no other.
  const base = await git.commit(`${trees.base}^{tree}`, [], "base");
  // git labels each side of a conflict with its argument, and `^{/text}` lets that argument say which side it is.
  const side = async (name: "workspace" | "parent"): Promise<string> =>
    `${(await git.commit(`${trees[name]}^{tree}`, [base], name)).slice(0, 12)}^{/${name}}`;
  const sides = await Promise.all([side("workspace"), side("parent")]);
  const result = await git.attempt(["merge-tree", "--write-tree", "-z", "--no-messages", ...sides]);
  if (result.code === USAGE_EXIT_CODE)
    throw new HeddleError("unsupported_operation", "Merging a workspace needs git 2.38 or later.");
  const isConflict = result.code === 1 && result.stdout.length > 0;
  const output = outputOf({ ...result, code: isConflict ? 0 : result.code }, "git merge-tree failed");
  const [tree = "", ...entries] = output.toString("latin1").split("\0").filter(Boolean);
  const names = entries
    .filter((entry) => !entry.startsWith(GITLINK))
    // A file that is in a folder's way is listed under the name that git moved it to.
    .map((entry) => decodeName(entry.slice(entry.indexOf("\t") + 1)).replace(/~[0-9a-f]{12}\^\{_\w+\}$/, ""));
  return { tree, conflicts: [...new Set(names)] };
}
