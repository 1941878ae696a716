// The lines in which two texts differ.
import { type StructuredPatchHunk, structuredPatch } from "diff";
import type { Edit } from "./apply-hunks.ts";

/** A minimal diff takes quadratic time in the changed lines. Past this many, the file is shown as replaced. */
const MAX_EDIT_LINES = 4000;
const CONTEXT = 3;
/** One more than the context, since an edit may add or take the newline or the BOM of the line beside it. */
const MARGIN = CONTEXT + 1;

function minimal(before: string, after: string, deadlineMs: number): StructuredPatchHunk[] | undefined {
  const timeout = deadlineMs - Date.now();
  const options = { context: CONTEXT, maxEditLength: MAX_EDIT_LINES, timeout };
  return timeout > 0 ? structuredPatch("", "", before, after, undefined, undefined, options)?.hunks : undefined;
}

function replacement(before: string, after: string): StructuredPatchHunk {
  const side = (text: string, sign: string): { count: number; lines: string[] } => {
    const lines = text.split("\n");
    const finished = lines.at(-1) === "";
    const signed = (finished ? lines.slice(0, -1) : lines).map((line) => sign + line);
    return { count: signed.length, lines: finished ? signed : [...signed, "\\ No newline at end of file"] };
  };
  const [old, next] = [side(before, "-"), side(after, "+")];
  return { oldStart: 1, oldLines: old.count, newStart: 1, newLines: next.count, lines: old.lines.concat(next.lines) };
}

/** The edits with their margins, joined where those meet. */
function windowsOf(edits: readonly Edit[]): Edit[] {
  const windows: Edit[] = [];
  for (const { from, to, growth } of edits) {
    const last = windows.at(-1);
    if (last && from - MARGIN < last.to) Object.assign(last, { to: to + MARGIN, growth: last.growth + growth });
    else windows.push({ from: Math.max(from - MARGIN, 0), to: to + MARGIN, growth });
  }
  return windows;
}

const textBetween = (lines: string[], from: number, to: number): string =>
  lines.slice(from, to).join("\n") + (to < lines.length ? "\n" : "");

const allContext = (lines: string[]): boolean => lines.every((line) => line.startsWith(" "));

/** Undefined if a change slid to a window's edge, as one among repeated lines can, and so lacks its context. */
function around(
  before: string,
  after: string,
  edits: readonly Edit[],
  deadlineMs: number,
): StructuredPatchHunk[] | undefined {
  const [old, next] = [before.split("\n"), after.split("\n")];
  const all: StructuredPatchHunk[] = [];
  let shift = 0;
  for (const { from, to, growth } of windowsOf(edits)) {
    const hunks = minimal(textBetween(old, from, to), textBetween(next, from + shift, to + shift + growth), deadlineMs);
    if (!hunks) return undefined;
    for (const hunk of hunks) {
      const startsWell = from === 0 || allContext(hunk.lines.slice(0, CONTEXT));
      if (!startsWell || (to < old.length && !allContext(hunk.lines.slice(-CONTEXT)))) return undefined;
      all.push({ ...hunk, oldStart: hunk.oldStart + from, newStart: hunk.newStart + from + shift });
    }
    shift += growth;
  }
  return all;
}

/**
 * Given the edits that made one text of the other, it compares only the lines around them. Past `deadlineMs`, a time
 * since the epoch, the file is shown as replaced.
 */
export function changedLines(
  before: string,
  after: string,
  deadlineMs: number,
  edits?: readonly Edit[],
): StructuredPatchHunk[] {
  const near = edits && around(before, after, edits, deadlineMs);
  return near ?? minimal(before, after, deadlineMs) ?? [replacement(before, after)];
}
