import { basename, dirname, join } from "node:path";
import { invalidRequest } from "../protocol/errors.ts";
import type { FileReader } from "./environment.ts";

/**
 * Reads instructions that will be sent to a model. The server reads them outside any sandbox, so a link that a
 * repository or a command planted must not turn a key file into instructions: a link may lead only to Markdown.
 */
export async function readMarkdown(
  files: FileReader,
  path: string,
  maxBytes: number,
): Promise<{ text: string; realPath: string } | null> {
  if ((await files.kind(path)) !== "file") return null;
  const realPath = await files.realPath(path);
  const isLink = realPath !== join(await files.realPath(dirname(path)), basename(path));
  if (isLink && !/\.(md|mdc|markdown)$/i.test(realPath)) {
    throw invalidRequest(`it links to ${realPath}, which is not a .md file`);
  }
  const text = await files.text(realPath, maxBytes);
  if (text?.includes("\0")) throw invalidRequest("it is not UTF-8 text; save it as UTF-8");
  return text === null ? null : { text, realPath };
}
