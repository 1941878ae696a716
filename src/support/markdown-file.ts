import type { TrackedReads } from "./tracked-reads.ts";

/**
 * Reads instructions that will be sent to a model. The server reads them outside any sandbox, so a link that a
 * repository or a command planted must not turn a key file into instructions: only Markdown may lie outside `root`.
 */
export function readMarkdown(reads: TrackedReads, path: string, root: string, maxBytes: number): string | null {
  if (reads.kind(path) !== "file") return null;
  const target = reads.realPath(path);
  if (!/\.md$/i.test(target) && !target.startsWith(`${reads.realPath(root)}/`)) {
    throw new Error(`it links to ${target}, which is outside ${root} and is not a .md file`);
  }
  const text = reads.text(target, maxBytes);
  if (text?.includes("\0")) throw new Error("it is not UTF-8 text; save it as UTF-8");
  return text;
}
