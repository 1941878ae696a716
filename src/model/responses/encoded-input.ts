// A request's input begins with that of the one before. Keeping a long one encoded makes a request cost only what is new.
import { LRUCache } from "lru-cache";
import { replayed } from "./replay.ts";

interface Encoded {
  items: readonly string[];
  /** Only ever appended to, since a request may still be sending its start. */
  buffer: Buffer;
  length: number;
}

const MIN_KEPT_CHARACTERS = 32 * 1024;
const MAX_KEPT_BYTES = 16 * 1024 * 1024;
const NOTHING: Encoded = { items: [], buffer: Buffer.alloc(0), length: 0 };

const byThread = new LRUCache<string, Encoded>({
  maxSize: MAX_KEPT_BYTES,
  sizeCalculation: ({ buffer }) => buffer.length + 1,
});

function encode(items: readonly string[]): string {
  let text = "";
  for (const json of items) {
    const item = replayed(json);
    if (item !== null) text += `,${item}`;
  }
  return text;
}

function extended(known: Encoded, items: readonly string[]): Encoded {
  const added = encode(items.slice(known.items.length));
  const length = known.length + Buffer.byteLength(added);
  let { buffer } = known;
  if (length > buffer.length) {
    buffer = Buffer.allocUnsafeSlow(Math.ceil(length * 1.25));
    known.buffer.copy(buffer, 0, 0, known.length);
  }
  buffer.write(added, known.length);
  return { items, buffer, length };
}

/** The items as a request sends them, each after a comma. The list must not change afterwards. */
export function encodedInput(threadId: string, items: readonly string[]): string | Buffer {
  if (items.reduce((total, json) => total + json.length, 0) < MIN_KEPT_CHARACTERS) return encode(items);
  const known = byThread.get(threadId);
  const encoded = extended(known?.items.every((json, index) => json === items[index]) ? known : NOTHING, items);
  byThread.set(threadId, encoded);
  return encoded.buffer.subarray(0, encoded.length);
}
