// Works out, without writing, what a patch would do.
import { isUtf8 } from "node:buffer";
import { readlinkSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { entryAt, realPathOf } from "../../environment/local/sandbox/paths.ts";
import { inPinnedFolder, readRegularFile } from "../../environment/local/sandbox/safe-files.ts";
import { HeddleError, invalidParams, invalidRequest, messageOf } from "../../protocol/errors.ts";
import { applyHunks, type Edit } from "./apply-hunks.ts";
import type { Section } from "./parse-patch.ts";

const MAX_FILE_BYTES = 64 * 1024 * 1024;
const MAX_TOTAL_BYTES = 256 * 1024 * 1024;

export interface FileState {
  /** For a symlink, where it points. */
  bytes: Buffer;
  /** Null for a new file. */
  stats: { mode: number; uid: number; gid: number } | null;
  isSymlink?: true;
  /** How hunks made it of an earlier state. */
  made?: { from: WeakRef<FileState>; edits: Edit[] };
}

/** Null stands for no file. */
export interface Transition {
  before: FileState | null;
  after: FileState | null;
}

export interface PatchPlan {
  /** By real path. */
  files: Map<string, Transition>;
  /** What each section does, with absolute paths as the patch spells them. */
  steps: (Transition & { section: Section; path: string; movePath: string | null })[];
}

/** The real path of the entry itself, which may be a symlink. */
const entryPathOf = (path: string): string => join(realPathOf(dirname(path)), basename(path));

function stateAt(path: string): FileState | null {
  const entry = entryAt(path);
  if (!entry) return null;
  if (entry.isSymbolicLink()) {
    return { bytes: inPinnedFolder(path, (name) => readlinkSync(name, "buffer")), stats: null, isSymlink: true };
  }
  const { bytes, stats } = readRegularFile(path, MAX_FILE_BYTES);
  return { bytes, stats: { mode: stats.mode & 0o7777, uid: stats.uid, gid: stats.gid } };
}

function updated(before: FileState, { hunks }: Extract<Section, { type: "update" }>): FileState {
  if (hunks.length === 0) return before;
  if (!isUtf8(before.bytes)) throw invalidParams("it is not UTF-8 text.");
  const { text, edits } = applyHunks(before.bytes.toString(), hunks);
  return { ...before, bytes: Buffer.from(text), made: { from: new WeakRef(before), edits } };
}

/** Each section sees what those before it did. Throws, naming the file, if any does not fit. */
export function planPatch(sections: Section[], cwd: string, canRead: (realPath: string) => boolean): PatchPlan {
  const files = new Map<string, Transition>();
  let totalBytes = 0;

  const fileAt = (path: string): Transition => {
    const known = files.get(path);
    if (known) return known;
    if (!canRead(path)) throw invalidRequest("the sandbox hides it.");
    const before = stateAt(path);
    totalBytes += before?.bytes.length ?? 0;
    if (totalBytes > MAX_TOTAL_BYTES) {
      throw new HeddleError("limit_reached", `the patch's files hold over ${MAX_TOTAL_BYTES} bytes. Split it.`);
    }
    const file = { before, after: before };
    files.set(path, file);
    return file;
  };
  /** Writing goes through a symlink, unless an earlier section has deleted it. */
  const contentAt = (path: string): Transition => {
    const entry = files.get(entryPathOf(path));
    return entry && !entry.after?.isSymlink ? entry : fileAt(realPathOf(path));
  };

  const perform = (section: Section, path: string, movePath: string | null): Transition => {
    const file = section.type === "delete" ? fileAt(entryPathOf(path)) : contentAt(path);
    const before = file.after;
    if (section.type === "add") {
      file.after = { bytes: Buffer.from(section.text), stats: before?.stats ?? null };
      return { before, after: file.after };
    }
    if (!before) throw invalidParams("there is no such file.");
    const after = section.type === "update" ? updated(before, section) : null;
    if (movePath) fileAt(entryPathOf(path)).after = null;
    (movePath ? contentAt(movePath) : file).after = after;
    return { before, after };
  };

  const steps = sections.map((section) => {
    const path = resolve(cwd, section.path);
    const movePath = section.type === "update" && section.moveTo ? resolve(cwd, section.moveTo) : null;
    try {
      return { section, path, movePath, ...perform(section, path, movePath) };
    } catch (cause) {
      const problem = `Cannot ${section.type} ${section.path}, so nothing was changed: ${messageOf(cause)}`;
      throw new HeddleError(HeddleError.from(cause).code, problem, { cause });
    }
  });
  for (const [path, { before, after }] of files) if (before === after) files.delete(path);
  return { files, steps };
}
