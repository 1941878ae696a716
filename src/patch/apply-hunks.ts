import { invalidParams } from "../protocol/errors.ts";
import { LineFinder } from "./line-finder.ts";
import type { Hunk, HunkLine } from "./parse-patch.ts";

const BOM = "\uFEFF";
const QUOTED_LINES = 20;

const withoutBom = (text: string): string => (text.startsWith(BOM) ? text.slice(1) : text);

/** Where a hunk fits at or after `from`, and the lines of it that do. */
function place(hunk: Hunk, finder: LineFinder, from: number, total: number): { start: number; lines: HunkLine[] } {
  let next = from;
  for (const anchor of hunk.anchors) {
    next = finder.findAnchor(anchor, next) + 1;
    if (next === 0) throw invalidParams(`the line after "@@" was not found:\n${anchor}`);
  }
  const { lines, anchors, atEndOfFile } = hunk;
  const old = lines.filter(({ mark }) => mark !== "+").map(({ text }) => text);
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
  const shorter = last?.mark === " " && last.text === "" && old.length > 1 ? find(old.slice(0, -1)) : -1;
  if (shorter >= 0) return { start: shorter, lines: lines.slice(0, -1) };
  throw invalidParams(`these lines were not found:\n${old.slice(0, QUOTED_LINES).join("\n")}`);
}

/** Untouched lines keep their bytes and new ones take the file's line ending. A BOM and a missing last newline stay. */
export function applyHunks(original: string, hunks: Hunk[]): string {
  const body = withoutBom(original);
  const newline = body[body.indexOf("\n") - 1] === "\r" ? "\r\n" : "\n";
  const unfinished = body !== "" && !body.endsWith("\n");
  const source = (unfinished ? body + newline : body).match(/[^\n]*\n/g) ?? [];
  const finder = new LineFinder(source.map((line) => line.slice(0, line.endsWith("\r\n") ? -2 : -1)));

  const output: string[] = [];
  const appended: string[] = [];
  let cursor = 0;
  for (const hunk of hunks) {
    const { start, lines } = place(hunk, finder, cursor, source.length);
    if (start === source.length) {
      // Later hunks may still change what comes before.
      appended.push(lines.map(({ text }) => text + newline).join(""));
      continue;
    }
    output.push(source.slice(cursor, start).join(""));
    cursor = start;
    for (const { mark, text } of lines) {
      if (mark === "+") output.push(text + newline);
      else if (mark === " ") output.push(source[cursor++] ?? "");
      else cursor++;
    }
  }
  const result = output.join("") + source.slice(cursor).join("") + appended.join("");
  const text = unfinished ? result.replace(/\r?\n$/, "") : result;
  return body === original ? text : BOM + withoutBom(text);
}
