import { basename, dirname, join } from "node:path";
import type { TrackedReads } from "./tracked-reads.ts";

/**
 * Reads instructions that will be sent to a model. The server reads them outside any sandbox, so a link that a
 * repository or a command planted must not turn a key file into instructions: a link may lead only to Markdown.
 */
export function readMarkdown(reads: TrackedReads, path: string, maxBytes: number): string | null {
  if (reads.kind(path) !== "file") return null;
  const target = reads.realPath(path);
  if (!/\.(md|mdc|markdown)$/i.test(target) && target !== join(reads.realPath(dirname(path)), basename(path))) {
    throw new Error(`it links to ${target}, which is not a .md file`);
  }
  const text = reads.text(target, maxBytes);
  if (text?.includes("\0")) throw new Error("it is not UTF-8 text; save it as UTF-8");
  return text;
}
