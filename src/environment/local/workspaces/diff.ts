import { HeddleError } from "../../../protocol/errors.ts";
import type { Workspace } from "./workspace.ts";

const MAX_DIFF_BYTES = 16 << 20;

/** The thread's own changes, committed or not, as one unified diff with paths from the top of the checkout. */
export async function diffWorkspace(workspace: Workspace): Promise<string> {
  const parts: Buffer[] = [];
  for (const repository of workspace.manifest.repositories) {
    const { folder, base, tip } = repository;
    // git prunes the commits of a closed workspace some weeks after its branch has gone.
    if (!workspace.hasFiles && !(await (await workspace.git(repository)).resolve(tip))) continue;
    const { git, tree } = await workspace.snapshot(repository);
    const prefix = folder && `${folder}/`;
    const options = ["-p", "-M", "--ignore-submodules=all", `--src-prefix=a/${prefix}`, `--dst-prefix=b/${prefix}`];
    parts.push(await git.run(["-c", "core.quotePath=false", "diff-tree", ...options, base, tree]));
  }
  const diff = Buffer.concat(parts);
  if (diff.length <= MAX_DIFF_BYTES) return diff.toString();
  const { branch } = workspace.manifest.repositories[0];
  throw new HeddleError(
    "limit_reached",
    `The diff is over the limit of 16 MB. Read it with git, on the branch ${branch}.`,
  );
}
