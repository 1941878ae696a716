// Carries out a plan, whole or not at all.
import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { entryAt } from "../../environment/local/sandbox/paths.ts";
import { inPinnedFolder, NO_SYMLINKS } from "../../environment/local/sandbox/safe-files.ts";
import { HeddleError, messageOf } from "../../protocol/errors.ts";
import type { FileState, PatchPlan } from "./plan-patch.ts";

const CREATE = fs.constants.O_WRONLY | fs.constants.O_CREAT | fs.constants.O_EXCL | NO_SYMLINKS;

type Undo = (() => void)[];

const spareNameBeside = (path: string): string => join(dirname(path), `.heddle-${randomUUID()}`);

function renameInFolder(from: string, to: string): void {
  inPinnedFolder(from, (source) => inPinnedFolder(to, (target) => fs.renameSync(source, target)));
}

function makeFolder(path: string, undo: Undo): void {
  if (entryAt(path)) return;
  makeFolder(dirname(path), undo);
  inPinnedFolder(path, fs.mkdirSync);
  undo.push(() => inPinnedFolder(path, fs.rmdirSync));
}

function keepOwner(fd: number, { uid, gid }: NonNullable<FileState["stats"]>): void {
  try {
    fs.fchownSync(fd, uid, gid);
  } catch {
    // Only root may give a file away.
  }
}

function create(path: string, { bytes, stats }: FileState, undo: Undo): void {
  const fd = inPinnedFolder(path, (name) => fs.openSync(name, CREATE, stats ? 0o600 : 0o666));
  undo.push(() => inPinnedFolder(path, fs.unlinkSync));
  try {
    fs.writeFileSync(fd, bytes);
    if (!stats) return;
    keepOwner(fd, stats);
    fs.fchmodSync(fd, stats.mode);
  } finally {
    fs.closeSync(fd);
  }
}

function move(from: string, to: string, undo: Undo): void {
  renameInFolder(from, to);
  undo.push(() => renameInFolder(to, from));
}

/** Runs every step, and returns what went wrong. */
function attemptAll(steps: Undo): string[] {
  return steps.flatMap((step) => {
    try {
      step();
      return [];
    } catch (error) {
      return [messageOf(error)];
    }
  });
}

/**
 * Old files are renamed aside, not overwritten, so undoing needs no free space and a hard link's other names are not
 * touched. It is synchronous: no other patch of this worker can come between a plan and its writing.
 */
export function writePatch({ files }: PatchPlan): void {
  const undo: Undo = [];
  const cleanUp: Undo = [];
  const setAside = (path: string): void => {
    const spare = spareNameBeside(path);
    move(path, spare, undo);
    cleanUp.push(() => inPinnedFolder(spare, fs.unlinkSync));
  };
  try {
    // Deletions go first, since a folder may be taking a file's name.
    for (const [path, { after }] of files) if (!after) setAside(path);
    for (const [path, { before, after }] of files) {
      if (!after) continue;
      makeFolder(dirname(path), undo);
      const draft = spareNameBeside(path);
      create(draft, after, undo);
      if (before) setAside(path);
      else if (entryAt(path)) throw new Error(`${path} is in the way`);
      move(draft, path, undo);
    }
  } catch (cause) {
    const stuck = attemptAll(undo.reverse());
    const outcome = stuck.length > 0 ? `Undoing it failed too: ${stuck.join("; ")}` : "Nothing was changed.";
    throw new HeddleError("internal", `The patch could not be written: ${messageOf(cause)}. ${outcome}`, { cause });
  }
  attemptAll(cleanUp);
}
