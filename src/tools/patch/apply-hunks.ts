import { HeddleError, invalidParams } from "../../protocol/errors.ts";
import { LineFinder } from "./line-finder.ts";
import type { Hunk, HunkLine } from "./parse-patch.ts";

const BOM = "\uFEFF";
const QUOTED_LINES = 20;

/** The old lines from `from` up to `to`, counted from 0, became that many and `growth` more. */
export interface Edit {
  from: number;
  to: number;
  growth: number;
}

const withoutBom = (text: string): string => (text.startsWith(BOM) ? text.slice(1) : text);

/** Where a hunk fits at or after `from`, and the lines of it that do. */
function locate(hunk: Hunk, finder: LineFinder, from: number, total: number): { start: number; lines: HunkLine[] } {
  let next = from;
  for (const anchor of hunk.anchors) {
    next = finder.findAnchor(anchor, next) + 1;
    if (next === 0) throw invalidParams(`the line after "@@" was not found:\n${anchor}`);
  }
  const { lines, anchors, atEndOfFile } = hunk;
  const old = lines.filter(({ sign }) => sign !== "+").map(({ text }) => text);
  if (old.length === 0) return { start: anchors.length > 0 && !atEndOfFile ? next : total, lines };
  if (from === 0) old[0] = withoutBom(old[0] ?? "");

  const find = (run: string[]): number => {
    if (atEndOfFile) return finder.find(run, Math.max(from, total - run.length));
    const start = finder.find(run, next);
    // The anchor is sometimes repeated as the hunk's first line.
    return start < 0 && next > from ? finder.find(run, next - 1) : start;
  };
  const start = find(old);
  if (start >= 0) return { start, lines };
  // A blank last line may only stand for the final newline, or the gap before the next hunk.
  const last = lines.at(-1);
  const shorter = last?.sign === " " && last.text === "" && old.length > 1 ? find(old.slice(0, -1)) : -1;
  if (shorter >= 0) return { start: shorter, lines: lines.slice(0, -1) };
  throw invalidParams(`these lines were not found:\n${old.slice(0, QUOTED_LINES).join("\n")}`);
}

/** Untouched lines keep their bytes and new ones take the file's line ending. A BOM and a missing last newline stay. */
export function applyHunks(original: string, hunks: Hunk[]): { text: string; edits: Edit[] } {
  const body = withoutBom(original);
  const carriageReturn = body[body.indexOf("\n") - 1] === "\r" ? "\r" : "";
  const source = body.split("\n");
  const unfinished = source.pop();
  if (unfinished) source.push(unfinished + carriageReturn);
  const finder = new LineFinder(body.includes("\r") ? source.map((line) => line.replace(/\r$/, "")) : source);

  const output: string[] = [];
  const appended: string[] = [];
  const edits: Edit[] = [];
  let cursor = 0;
  const keepUpTo = (end: number): void => {
    while (cursor < end) output.push(source[cursor++] ?? "");
  };
  for (const hunk of hunks) {
    const { start, lines } = locate(hunk, finder, cursor, source.length);
    if (start === source.length) {
      // Later hunks may still change what comes before.
      for (const { text } of lines) appended.push(text + carriageReturn);
      continue;
    }
    keepUpTo(start);
    const shift = output.length - cursor;
    for (const { sign, text } of lines) {
      if (sign === "+") output.push(text + carriageReturn);
      else if (sign === " ") keepUpTo(cursor + 1);
      else cursor++;
    }
    edits.push({ from: start, to: cursor, growth: output.length - cursor - shift });
  }
  keepUpTo(source.length);
  if (appended.length > 0) edits.push({ from: cursor, to: cursor, growth: appended.length });
  const result = output.concat(appended, "").join("\n");
  const text = unfinished ? result.replace(/\r?\n$/, "") : result;
  return { text: body === original ? text : BOM + withoutBom(text), edits };
}

/** `applyHunks` as a killable task, which returns the failure that it expects. */
export function patchBytes(input: {
  bytes: Uint8Array;
  hunks: Hunk[];
}): { bytes: Uint8Array; edits: Edit[] } | { misfit: string } {
  try {
    const { text, edits } = applyHunks(new TextDecoder("utf-8", { ignoreBOM: true }).decode(input.bytes), input.hunks);
    return { bytes: new TextEncoder().encode(text), edits };
  } catch (error) {
    if (error instanceof HeddleError) return { misfit: error.message };
    throw error;
  }
}
