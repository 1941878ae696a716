// Changes several files as one. A journal in Heddle's home names every temporary file before it is made, so that
// whoever finds the journal of a dead writer can finish or undo the work.
//
// Old files are renamed aside, not overwritten, so undoing needs no free space and a hard link's other names are not
// touched. It is synchronous, so no other transaction of this process can come between the check and the writing.
import { hash, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { messageOf } from "../../../protocol/errors.ts";
import type { FileContent } from "../../environment.ts";
import { entryAt, lineageOf } from "./paths.ts";
import { inPinnedFolder, NO_SYMLINKS, readEntry } from "./safe-files.ts";

export interface FileWrite {
  path: string;
  /** The digest of what must be there now; null for no file. */
  expected: string | null;
  content: FileContent | null;
}

export type TransactionOutcome = { status: "written" | "conflict" } | { status: "failed"; message: string };

interface Journal {
  /** The folders to be made, parents first. */
  folders: string[];
  /** `draft` holds the new content until it takes `path`; `backup` holds the old from then on. */
  files: { path: string; draft: string; backup: string; existed: boolean; digest: string | null }[];
}

/** Above any file that a patch takes. */
const MAX_CHECKED_BYTES = 1024 ** 3;
const CREATE = fs.constants.O_WRONLY | fs.constants.O_CREAT | fs.constants.O_EXCL | NO_SYMLINKS;

/** The journal is renamed to end like this once every file is in place. */
export const COMMITTED = ".committed";

export const digestOf = (content: FileContent | null): string | null => content && hash("sha256", content.bytes);

/** Undefined if what is there cannot be read as a file. */
function digestAt(path: string): string | null | undefined {
  try {
    return digestOf(readEntry(path, MAX_CHECKED_BYTES));
  } catch {
    return undefined;
  }
}

const rename = (from: string, to: string): void =>
  inPinnedFolder(from, (source) => inPinnedFolder(to, (target) => fs.renameSync(source, target)));

function removeFile(path: string): void {
  if (entryAt(path))
    inPinnedFolder(path, (name) =>
      entryAt(name)?.isDirectory() ? fs.rmSync(name, { recursive: true }) : fs.unlinkSync(name),
    );
}

function create(path: string, { bytes, stats, isSymlink }: FileContent): void {
  if (isSymlink) {
    inPinnedFolder(path, (name) => fs.symlinkSync(Buffer.from(bytes), name));
    return;
  }
  const fd = inPinnedFolder(path, (name) => fs.openSync(name, CREATE, stats ? 0o600 : 0o666));
  try {
    fs.writeFileSync(fd, bytes);
    if (!stats) return;
    try {
      fs.fchownSync(fd, stats.uid, stats.gid);
    } catch {
      // Only root may give a file away.
    }
    fs.fchmodSync(fd, stats.mode);
  } finally {
    fs.closeSync(fd);
  }
}

/** Runs every step, and returns what went wrong. */
function attemptAll(steps: (() => void)[]): string[] {
  return steps.flatMap((step) => {
    try {
      step();
      return [];
    } catch (error) {
      return [messageOf(error)];
    }
  });
}

/** It can be run from any point, and again. A file that somebody has edited since is left as they made it. */
function undo({ folders, files }: Journal): string[] {
  const takeOut = files.map(({ path, draft, backup, existed, digest }) => () => {
    const replaced = entryAt(backup) || !existed;
    removeFile(draft);
    if (replaced && digest !== null && digestAt(path) === digest) removeFile(path);
  });
  const removeFolders = folders.toReversed().map((folder) => () => {
    if (entryAt(folder)?.isDirectory() && fs.readdirSync(folder).length === 0) inPinnedFolder(folder, fs.rmdirSync);
  });
  const putBack = files.map(({ path, backup }) => () => {
    if (entryAt(path)) removeFile(backup);
    else if (entryAt(backup)) rename(backup, path);
  });
  return attemptAll([...takeOut, ...removeFolders, ...putBack]);
}

const removeBackups = ({ files }: Journal): string[] =>
  attemptAll(
    files.map(
      ({ backup }) =>
        () =>
          removeFile(backup),
    ),
  );

/** Whether the removals free a path: they take a link on the way to it, or all the files of a folder that is there. */
export function makesWay(path: string, removed: ReadonlySet<string>): boolean {
  if (lineageOf(dirname(path)).some((step) => removed.has(step))) return true;
  if (!entryAt(path)?.isDirectory()) return false;
  const entries = fs.readdirSync(path, { recursive: true, withFileTypes: true });
  return entries.every((entry) => entry.isDirectory() || removed.has(join(entry.parentPath, entry.name)));
}

function journalOf(writes: readonly FileWrite[]): Journal {
  const besides = (path: string): string => join(dirname(path), `.heddle-${randomUUID()}`);
  const parents = new Set(writes.flatMap(({ path, content }) => (content ? lineageOf(dirname(path)).reverse() : [])));
  const isFolder = (path: string): boolean => lineageOf(path).every((step) => entryAt(step)?.isDirectory());
  // A folder that a file replaces is renamed aside whole, with the files that were to be removed from it.
  const replaced = new Set(writes.flatMap(({ path, content }) => (content && isFolder(path) ? [path] : [])));
  return {
    folders: [...parents].filter((folder) => !isFolder(folder)),
    files: writes
      .filter(({ path }) => !lineageOf(dirname(path)).some((folder) => replaced.has(folder)))
      .map(({ path, expected, content }) => ({
        path,
        draft: besides(path),
        backup: besides(path),
        existed: expected !== null || replaced.has(path),
        digest: digestOf(content),
      })),
  };
}

function carryOut({ folders, files }: Journal, writes: readonly FileWrite[]): void {
  // Deletions go first, since a folder may be taking a file's name.
  for (const { path, backup, digest } of files) if (digest === null) rename(path, backup);
  for (const folder of folders) inPinnedFolder(folder, fs.mkdirSync);
  const contents = new Map(writes.map(({ path, content }) => [path, content]));
  for (const { path, draft } of files) {
    const content = contents.get(path);
    if (content) create(draft, content);
  }
  for (const { path, draft, backup, existed, digest } of files) {
    if (digest === null) continue;
    if (existed) rename(path, backup);
    else if (entryAt(path)) throw new Error(`${path} is in the way`);
    rename(draft, path);
  }
}

/** `journalPath` must not exist, and is gone afterwards unless undoing failed. */
export function transact(journalPath: string, writes: readonly FileWrite[]): TransactionOutcome {
  const removed = new Set(writes.flatMap(({ path, content }) => (content ? [] : [path])));
  const isAsExpected = ({ path, expected }: FileWrite): boolean =>
    digestAt(path) === expected || (expected === null && makesWay(path, removed));
  if (!writes.every(isAsExpected)) return { status: "conflict" };
  const journal = journalOf(writes);
  try {
    fs.mkdirSync(dirname(journalPath), { recursive: true, mode: 0o700 });
    fs.writeFileSync(journalPath, JSON.stringify(journal), { mode: 0o600 });
    carryOut(journal, writes);
    fs.renameSync(journalPath, journalPath + COMMITTED);
  } catch (error) {
    const stuck = undo(journal);
    if (stuck.length === 0 && entryAt(journalPath)) fs.rmSync(journalPath);
    const outcome = stuck.length > 0 ? `Undoing it failed too: ${stuck.join("; ")}` : "Nothing was changed.";
    return { status: "failed", message: `${messageOf(error)}. ${outcome}` };
  }
  if (removeBackups(journal).length === 0) fs.rmSync(journalPath + COMMITTED);
  return { status: "written" };
}

/** Finishes or undoes the transaction of a writer that has died, and returns what went wrong. */
export function recoverTransaction(journalPath: string): string[] {
  const text = fs.readFileSync(journalPath, "utf8");
  // Nothing is touched before the journal is whole.
  if (!text.endsWith("]}")) return [];
  return (journalPath.endsWith(COMMITTED) ? removeBackups : undo)(JSON.parse(text));
}
