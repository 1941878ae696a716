// Finding rollouts on disk.
import { readdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { unreadable } from "./lines.ts";
import { type RolloutHead, readHead } from "./session-meta.ts";

const NAME = /rollout-[^/]*?([0-9a-f-]{36})(?:_([0-9a-f-]{36}))?\.jsonl(\.zst)?$/;
const MAX_BASES = 4096;

export interface RolloutFile {
  path: string;
  threadId: string;
  /** The thread's id, or one of its own for the file that a revert starts. Forks name their base by it. */
  fileId: string;
}

export function rolloutFileAt(path: string): RolloutFile | null {
  const [, threadId, revertId] = NAME.exec(path) ?? [];
  return threadId ? { path, threadId, fileId: revertId ?? threadId } : null;
}

async function pathsIn(folder: string, recursive: boolean): Promise<string[]> {
  const names = await readdir(folder, { recursive }).catch((error: NodeJS.ErrnoException) => {
    if (error.code === "ENOENT") return [];
    throw unreadable(folder, error);
  });
  return names.sort().map((name) => join(folder, name));
}

/** Every file in a home that looks like a rollout, the archived ones first. */
export async function rolloutPathsOfHome(home: string): Promise<string[]> {
  const folders = await Promise.all(["archived_sessions", "sessions"].map((name) => pathsIn(join(home, name), true)));
  return folders.flat().filter((path) => /\.jsonl(\.zst)?$/.test(path));
}

export type FindFile = (fileId: string) => Promise<string | undefined>;

/** Looks beside a rollout, then through the home that holds it. */
export const findNear =
  (path: string): FindFile =>
  async (fileId) => {
    const among = (paths: string[]): string | undefined =>
      paths.find((other) => rolloutFileAt(other)?.fileId === fileId);
    const home = /^(.*)\/(archived_)?sessions\//.exec(path)?.[1];
    return among(await pathsIn(dirname(path), false)) ?? (home ? among(await rolloutPathsOfHome(home)) : undefined);
  };

/** A range of one file: its lines before `endOrdinal`. */
export interface FileRange {
  head: RolloutHead;
  endOrdinal: number;
}

/** The ranges that make up a thread's history, oldest first. */
export async function rangesOf(head: RolloutHead, findFile: FindFile): Promise<FileRange[]> {
  const ranges: FileRange[] = [{ head, endOrdinal: Number.POSITIVE_INFINITY }];
  for (let { base } = head; base; base = ranges[0]?.head.base ?? null) {
    const path = await findFile(base.fileId);
    if (!path)
      throw unreadable(
        head.path,
        `its history begins in the rollout of ${base.fileId}, which is missing. Put that file beside it.`,
      );
    if (ranges.length > MAX_BASES || ranges.some((range) => range.head.path === path)) {
      throw unreadable(head.path, `its chain of history_base is a loop, or longer than ${MAX_BASES}`);
    }
    ranges.unshift({ head: await readHead(path), endOrdinal: base.endOrdinal });
  }
  return ranges;
}
