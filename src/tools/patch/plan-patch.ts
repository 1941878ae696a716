// Works out, without writing, what a patch would do.
import { isUtf8 } from "node:buffer";
import { basename, dirname, join, resolve } from "node:path";
import type { Environment, FileContent } from "../../environment/environment.ts";
import { HeddleError, invalidParams } from "../../protocol/errors.ts";
import { runBounded, runKillable } from "../../support/killable.ts";
import { type Edit, patchBytes } from "./apply-hunks.ts";
import type { Hunk, Section } from "./parse-patch.ts";

const MAX_FILE_BYTES = 64 * 1024 * 1024;
const MAX_TOTAL_BYTES = 256 * 1024 * 1024;
/** Merely splitting a larger file into lines would hold up other threads. */
const MAX_INLINE_BYTES = 2 * 1024 * 1024;
const SEARCH_TIMEOUT_MS = 60_000;

export interface FileState extends FileContent {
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

async function updated(before: FileState, hunks: Hunk[], signal: AbortSignal): Promise<FileState> {
  if (hunks.length === 0) return before;
  if (!isUtf8(before.bytes)) throw invalidParams("it is not UTF-8 text.");
  const input = { bytes: before.bytes, hunks };
  const limits = { what: "finding the hunks", timeoutMs: SEARCH_TIMEOUT_MS, signal };
  const result = await (before.bytes.length > MAX_INLINE_BYTES
    ? runKillable<typeof patchBytes>("patchBytes", input, limits)
    : runBounded("patchBytes", patchBytes, input, limits));
  if ("misfit" in result) throw invalidParams(result.misfit);
  const { buffer, byteOffset, byteLength } = result.bytes;
  const made = { from: new WeakRef(before), edits: result.edits };
  return { ...before, bytes: Buffer.from(buffer, byteOffset, byteLength), made };
}

/** Each section sees what those before it did. Throws, naming the file, if any does not fit. With `mayAsk` it reads hidden files too, for the user to see. */
export async function planPatch(
  sections: Section[],
  cwd: string,
  environment: Environment,
  { signal, mayAsk }: { signal: AbortSignal; mayAsk: boolean },
): Promise<PatchPlan> {
  const files = new Map<string, Transition>();
  let totalBytes = 0;
  let readsHidden = false;

  /** The real path of the entry itself, which may be a symlink. */
  const entryPathOf = async (path: string): Promise<string> =>
    join(await environment.realPath(dirname(path)), basename(path));

  const fileAt = async (path: string): Promise<Transition> => {
    const known = files.get(path);
    if (known) return known;
    readsHidden ||= mayAsk && (await environment.access(path)) === "hidden";
    const before = await environment.read(path, MAX_FILE_BYTES, { approved: mayAsk });
    totalBytes += before?.bytes.length ?? 0;
    if (totalBytes > MAX_TOTAL_BYTES) {
      throw new HeddleError("limit_reached", `the patch's files hold over ${MAX_TOTAL_BYTES} bytes. Split it.`);
    }
    return files.getOrInsert(path, { before, after: before });
  };
  /** Writing goes through a symlink, unless an earlier section has deleted it. */
  const contentAt = async (path: string): Promise<Transition> => {
    const entry = files.get(await entryPathOf(path));
    return entry && !entry.after?.isSymlink ? entry : fileAt(await environment.realPath(path));
  };

  const perform = async (section: Section, path: string, movePath: string | null): Promise<Transition> => {
    const file = await (section.type === "delete" ? fileAt(await entryPathOf(path)) : contentAt(path));
    const before = file.after;
    if (section.type === "add") {
      file.after = { bytes: Buffer.from(section.text), stats: before?.stats ?? null };
      return { before, after: file.after };
    }
    if (!before) throw invalidParams("there is no such file.");
    const after = section.type === "update" ? await updated(before, section.hunks, signal) : null;
    if (movePath) (await fileAt(await entryPathOf(path))).after = null;
    (movePath ? await contentAt(movePath) : file).after = after;
    return { before, after };
  };

  const steps: PatchPlan["steps"] = [];
  for (const section of sections) {
    const path = resolve(cwd, section.path);
    const movePath = section.type === "update" && section.moveTo ? resolve(cwd, section.moveTo) : null;
    try {
      steps.push({ section, path, movePath, ...(await perform(section, path, movePath)) });
    } catch (cause) {
      if (!(cause instanceof HeddleError)) throw cause;
      // Which line or file is missing would tell the model, with nobody asked, what a hidden file holds.
      if (readsHidden)
        throw invalidParams("The patch names a file that the sandbox hides, and does not apply. Nothing was changed.");
      const problem = `Cannot ${section.type} ${section.path}, so nothing was changed: ${cause.message}`;
      throw new HeddleError(cause.code, problem, { cause });
    }
  }
  for (const [path, { before, after }] of files) if (before === after) files.delete(path);
  return { files, steps };
}
