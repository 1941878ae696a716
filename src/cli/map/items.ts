// The items of `heddle map`: the lines of stdin, as people type and pipe them.
import { buffer } from "node:stream/consumers";
import { invalidRequest } from "../../protocol/errors.ts";

const MAX_STDIN_BYTES = 64 << 20;

async function* limited(input: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let bytes = 0;
  for await (const chunk of input) {
    bytes += chunk.length;
    if (bytes > MAX_STDIN_BYTES) throw invalidRequest("Stdin holds over 64 MB. Give the names of files as the items.");
    yield chunk;
  }
}

function decode(bytes: Buffer): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw invalidRequest("Stdin is not UTF-8 text. Convert it, as with `iconv -t UTF-8`.");
  }
}

/** Blank lines and the space around an item are dropped. Text with a NUL, as from `find -print0`, is split there. */
export async function readItems(): Promise<string[]> {
  if (process.stdin.isTTY) console.error("Type one item a line, and end with Ctrl-D.");
  const text = decode(await buffer(limited(process.stdin)));
  return text.split(text.includes("\0") ? "\0" : /[\r\n]/).flatMap((line) => line.trim() || []);
}

/** An item is text: nothing in it is read as a pattern, a number or JSON. */
export const promptFor = (template: string, item: string): string =>
  template.includes("{}") ? template.split("{}").join(item) : `${template}\n\n${item}`;
