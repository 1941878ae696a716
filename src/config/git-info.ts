// Read from files: running git would cost milliseconds, and would obey a repository's own config.
import { join } from "node:path";
import type { GitInfo } from "../protocol/thread.ts";
import { TrackedReads } from "../support/tracked-reads.ts";
import { foldersFromRoot, gitFoldersOf } from "./repository.ts";

const MAX_FILE_BYTES = 16 << 20;
const OBJECT_ID = /^[0-9a-f]{40,64}$/;

function originOf(config: string): string | null {
  const section = config.match(/^\s*\[remote "origin"\]([\s\S]*?)(?=^\s*\[|$(?![\s\S]))/m)?.[1];
  const url = section?.match(/^\s*url\s*=\s*"?(.*?)"?\s*$/m)?.[1];
  if (!url) return null;
  // An SSH user name is part of the address. Over any other scheme it may be a token.
  return url.startsWith("ssh://")
    ? url.replace(/^(ssh:\/\/[^/:@]*):[^/]*@/, "$1@")
    : url.replace(/^([\w+]+:\/\/)[^/]*@/, "$1").replace(/[?#].*/, "");
}

function readRepository(cwd: string): GitInfo | null {
  const reads = new TrackedReads();
  const root = foldersFromRoot(reads, cwd, [".git"])?.[0];
  if (!root) return null;
  const { own, common } = gitFoldersOf(reads, root);
  const read = (folder: string, name: string): string => reads.text(join(folder, name), MAX_FILE_BYTES)?.trim() ?? "";
  const head = read(own, "HEAD");
  if (!head) return null;
  // A repository that keeps its refs in a reftable names the branch ".invalid" here.
  const branch = head.match(/^ref: refs\/heads\/(?!\.)(.+)/)?.[1] ?? null;
  const packed = (ref: string): string | undefined =>
    read(common, "packed-refs")
      .split("\n")
      .find((line) => line.endsWith(` ${ref}`))
      ?.split(" ")[0];
  const sha = branch ? read(common, `refs/heads/${branch}`) || packed(`refs/heads/${branch}`) : head;
  return { sha: sha && OBJECT_ID.test(sha) ? sha : null, branch, originUrl: originOf(read(common, "config")) };
}

/** The commit, branch and origin of the checkout around `cwd`; null outside one, or if it cannot be read. */
export function readGitInfo(cwd: string): GitInfo | null {
  try {
    return readRepository(cwd);
  } catch {
    return null;
  }
}
