// Patches as clients see them.
import { isUtf8 } from "node:buffer";
import { scheduler } from "node:timers/promises";
import { formatPatch, OMIT_HEADERS, type StructuredPatch, type StructuredPatchHunk } from "diff";
import type { FileUpdateChange } from "../../protocol/items.ts";
import { changedLines } from "./changed-lines.ts";
import type { FileState, PatchPlan, Transition } from "./plan-patch.ts";

/** A larger file is shown as changed, without its lines. */
const MAX_SHOWN_BYTES = 4 * 1024 * 1024;

/** How long comparing lines may hold up the other threads of a worker. */
const MAX_DIFF_MS = 500;

export const diffDeadline = (): number => Date.now() + MAX_DIFF_MS;

const isShown = (state: FileState | null): boolean =>
  !state || (state.bytes.length <= MAX_SHOWN_BYTES && isUtf8(state.bytes) && !state.bytes.includes(0));

const textOf = (state: FileState | null): string => state?.bytes.toString() ?? "";

// A file's first change in a turn is shown twice: in its item, and in the turn's diff.
const knownHunks = new WeakMap<FileState, { before: FileState | null; hunks: StructuredPatchHunk[] }>();

function hunksOf({ before, after }: Transition, deadlineMs: number): StructuredPatchHunk[] {
  const known = after && knownHunks.get(after);
  if (known?.before === before) return known.hunks;
  const edits = before && after?.made?.from.deref() === before ? after.made.edits : undefined;
  const hunks = changedLines(textOf(before), textOf(after), deadlineMs, edits);
  if (after) knownHunks.set(after, { before, hunks });
  return hunks;
}

function patchOf(name: string, { before, after }: Transition, deadlineMs: number): StructuredPatch {
  const names = { oldFileName: before ? `a/${name}` : "/dev/null", newFileName: after ? `b/${name}` : "/dev/null" };
  const patch = { ...names, oldHeader: undefined, newHeader: undefined };
  if (!isShown(before) || !isShown(after)) return { ...patch, hunks: [], isBinary: true };
  return { ...patch, hunks: hunksOf({ before, after }, deadlineMs) };
}

function changeOf({ section, path, movePath, before, after }: PatchPlan["steps"][number]): FileUpdateChange {
  if (section.type === "add") return { path, kind: { type: "add" }, diff: section.text };
  if (section.type === "delete") return { path, kind: { type: "delete" }, diff: isShown(before) ? textOf(before) : "" };
  const hunks = formatPatch(patchOf(path, { before, after }, diffDeadline()), OMIT_HEADERS);
  const diff = movePath ? `${hunks}\n\nMoved to: ${movePath}` : hunks;
  return { path, kind: { type: "update", move_path: movePath }, diff };
}

export async function changesOf({ steps }: PatchPlan): Promise<FileUpdateChange[]> {
  const changes: FileUpdateChange[] = [];
  for (const step of steps) {
    if (changes.length > 0) await scheduler.yield();
    changes.push(changeOf(step));
  }
  return changes;
}

const gitModeOf = (state: FileState): string =>
  state.isSymlink ? "120000" : (state.stats?.mode ?? 0) & 0o100 ? "100755" : "100644";

export function gitDiff(name: string, { before, after }: Transition, deadlineMs: number): string {
  if (before && after ? before.bytes.equals(after.bytes) : before === after) return "";
  const created = !before && after ? { isCreate: true, newMode: gitModeOf(after) } : {};
  const deleted = before && !after ? { isDelete: true, oldMode: gitModeOf(before) } : {};
  return formatPatch({ ...patchOf(name, { before, after }, deadlineMs), isGit: true, ...created, ...deleted });
}
