// The patch format of `apply_patch`.
import { HeddleError, invalidParams } from "../../protocol/errors.ts";

export interface HunkLine {
  sign: " " | "-" | "+";
  text: string;
}

export interface Hunk {
  /** Lines to find, one after the other, before the hunk's own. */
  anchors: string[];
  lines: HunkLine[];
  atEndOfFile: boolean;
}

export type Section =
  | { type: "add"; path: string; text: string }
  | { type: "delete"; path: string }
  | { type: "update"; path: string; moveTo: string | null; hunks: Hunk[] };

const MAX_PATCH_CHARACTERS = 16 * 1024 * 1024;
const MAX_SECTIONS = 10_000;
const MAX_PATH_CHARACTERS = 4096;
const HEADER = /^\*\*\* (Add|Delete|Update) File:/;
const MOVE = "*** Move to:";

/** `line` counts from 0. */
const misread = (line: number, problem: string): HeddleError =>
  invalidParams(`Invalid patch, line ${line + 1}: ${problem}`);

function pathIn(header: string, line: number): string {
  const path = header.slice(header.indexOf(":") + 1).trim();
  if (path === "" || path.includes("\0") || path.length > MAX_PATH_CHARACTERS) throw misread(line, "expected a path.");
  return path;
}

function parseHunks(body: string[], firstLine: number): Hunk[] {
  const hunks: Hunk[] = [];
  const open = (): Hunk => {
    const hunk = { anchors: [], lines: [], atEndOfFile: false };
    hunks.push(hunk);
    return hunk;
  };
  body.forEach((line, index) => {
    const last = hunks.at(-1);
    // A blank context line often arrives without its space.
    const sign = line[0] ?? " ";
    if (line.startsWith("@@")) {
      const hunk = last?.lines.length === 0 ? last : open();
      // The line numbers of a unified diff are of no use here, and name no line.
      const anchor = line.replace(/^@@( -[\d,]+ \+[\d,]+ @@.*)?/, "").trim();
      if (anchor) hunk.anchors.push(anchor);
    } else if (line.trimEnd() === "*** End of File" && last?.lines.length) {
      last.atEndOfFile = true;
    } else if (line === "" && (!last || last.atEndOfFile)) {
      // A separator.
    } else if ((sign === " " || sign === "-" || sign === "+") && !last?.atEndOfFile) {
      (last ?? open()).lines.push({ sign, text: line.slice(1) });
    } else {
      throw misread(firstLine + index, 'expected "@@", or a line that starts with a space, "-" or "+".');
    }
  });
  if (hunks.at(-1)?.lines.length === 0) throw misread(firstLine + body.length - 1, "the hunk has no lines.");
  return hunks;
}

function parseSection([header = "", ...body]: string[], line: number): Section {
  const kind = HEADER.exec(header)?.[1];
  if (!kind) throw misread(line, 'expected "*** Add File: ", "*** Update File: " or "*** Delete File: " and a path.');
  const path = pathIn(header, line);
  while (body.at(-1) === "") body.pop();

  if (kind === "Update") {
    const moveTo = body[0]?.startsWith(MOVE) ? pathIn(body.shift() ?? "", line + 1) : null;
    const hunks = parseHunks(body, line + (moveTo ? 2 : 1));
    if (hunks.length === 0 && !moveTo) throw misread(line, `the update of ${path} has no hunk.`);
    return { type: "update", path, moveTo, hunks };
  }
  if (kind === "Delete") {
    if (body.length > 0) throw misread(line + 1, "nothing may follow a deletion.");
    return { type: "delete", path };
  }
  const stray = body.findIndex((text) => !text.startsWith("+"));
  if (stray >= 0) throw misread(line + 1 + stray, 'each line of a new file starts with "+".');
  return { type: "add", path, text: body.map((text) => `${text.slice(1)}\n`).join("") };
}

export function parsePatch(patch: string): Section[] {
  if (patch.length > MAX_PATCH_CHARACTERS) {
    throw new HeddleError("limit_reached", `The patch is over ${MAX_PATCH_CHARACTERS} characters. Split it.`);
  }
  const lines = patch.trim().split(/\r?\n/);
  const end = lines.length - 1;
  if (lines[0]?.trim() !== "*** Begin Patch") throw misread(0, 'expected "*** Begin Patch".');
  if (lines[end]?.trim() !== "*** End Patch") throw misread(end, 'expected "*** End Patch".');

  const starts: number[] = [];
  for (let line = 1; line < end; line++) {
    const text = lines[line] ?? "";
    if (HEADER.test(text) || (starts.length === 0 && text.trim() !== "")) starts.push(line);
  }
  if (starts.length === 0) throw misread(end, "the patch names no file.");
  if (starts.length > MAX_SECTIONS) {
    throw new HeddleError("limit_reached", `The patch names over ${MAX_SECTIONS} files. Split it.`);
  }
  return starts.map((start, index) => parseSection(lines.slice(start, starts[index + 1] ?? end), start));
}
