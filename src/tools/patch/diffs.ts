// Patches as clients see them.
import { isUtf8 } from "node:buffer";
import { relative } from "node:path";
import { formatPatch, OMIT_HEADERS, type StructuredPatch, type StructuredPatchHunk } from "diff";
import { isWithin } from "../../environment/local/sandbox/paths.ts";
import type { FileUpdateChange } from "../../protocol/items.ts";
import { changedLines } from "./changed-lines.ts";
import type { FileState, PatchPlan, Transition } from "./plan-patch.ts";

/** A larger file is shown as changed, without its lines. */
const MAX_SHOWN_BYTES = 4 * 1024 * 1024;

const isShown = (state: FileState | null): boolean =>
  !state || (state.bytes.length <= MAX_SHOWN_BYTES && isUtf8(state.bytes) && !state.bytes.includes(0));

const textOf = (state: FileState | null): string => state?.bytes.toString() ?? "";

// A file's first change in a turn is shown twice: in its item, and in the turn's diff.
const knownHunks = new WeakMap<FileState, { before: FileState | null; hunks: StructuredPatchHunk[] }>();

function hunksOf({ before, after }: Transition): StructuredPatchHunk[] {
  const known = after && knownHunks.get(after);
  if (known?.before === before) return known.hunks;
  const edits = before && after?.made?.from.deref() === before ? after.made.edits : undefined;
  const hunks = changedLines(textOf(before), textOf(after), edits);
  if (after) knownHunks.set(after, { before, hunks });
  return hunks;
}

function patchOf(name: string, { before, after }: Transition): StructuredPatch {
  const names = { oldFileName: before ? `a/${name}` : "/dev/null", newFileName: after ? `b/${name}` : "/dev/null" };
  const patch = { ...names, oldHeader: undefined, newHeader: undefined };
  if (!isShown(before) || !isShown(after)) return { ...patch, hunks: [], isBinary: true };
  return { ...patch, hunks: hunksOf({ before, after }) };
}

export function changesOf({ steps }: PatchPlan): FileUpdateChange[] {
  return steps.map(({ section, path, movePath, before, after }): FileUpdateChange => {
    if (section.type === "add") return { path, kind: { type: "add" }, diff: section.text };
    if (section.type === "delete")
      return { path, kind: { type: "delete" }, diff: isShown(before) ? textOf(before) : "" };
    const hunks = formatPatch(patchOf(path, { before, after }), OMIT_HEADERS);
    const diff = movePath ? `${hunks}\n\nMoved to: ${movePath}` : hunks;
    return { path, kind: { type: "update", move_path: movePath }, diff };
  });
}

const gitModeOf = (state: FileState): string =>
  state.isSymlink ? "120000" : (state.stats?.mode ?? 0) & 0o100 ? "100755" : "100644";

function gitDiff(name: string, { before, after }: Transition): string {
  if (before && after ? before.bytes.equals(after.bytes) : before === after) return "";
  const created = !before && after ? { isCreate: true, newMode: gitModeOf(after) } : {};
  const deleted = before && !after ? { isDelete: true, oldMode: gitModeOf(before) } : {};
  return formatPatch({ ...patchOf(name, { before, after }), isGit: true, ...created, ...deleted });
}

/** What all the patches of one turn add up to, as a git diff. */
export class TurnDiff {
  readonly turnId: string;
  readonly #root: string;
  readonly #files = new Map<string, { before: FileState | null; diff: string }>();

  /** Paths are shown relative to the real path `root`. */
  constructor(turnId: string, root: string) {
    this.turnId = turnId;
    this.#root = root;
  }

  /** Adds a plan that has been written, and returns the diff so far. */
  add({ files }: PatchPlan): string {
    for (const [path, transition] of files) {
      const { before } = this.#files.get(path) ?? transition;
      const name = isWithin(path, this.#root) ? relative(this.#root, path) : path.slice(1);
      this.#files.set(path, { before, diff: gitDiff(name, { before, after: transition.after }) });
    }
    return Array.from(this.#files.values(), ({ diff }) => diff).join("");
  }
}
