// A request's input begins with that of the one before. Keeping a long one encoded makes a request cost only what is new.
import { LRUCache } from "lru-cache";
import type { ModelProfile } from "../catalogue/catalogue.ts";
import type { ModelRequest } from "../types.ts";
import { replayed } from "./replay.ts";

interface Encoded {
  profile?: ModelProfile;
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

function encode(items: readonly string[], profile: ModelProfile): string {
  let text = "";
  for (const json of items) {
    const item = replayed(json, profile);
    if (item !== null) text += `,${item}`;
  }
  return text;
}

function extended(known: Encoded, items: readonly string[], profile: ModelProfile): Encoded {
  const added = encode(items.slice(known.items.length), profile);
  const length = known.length + Buffer.byteLength(added);
  let { buffer } = known;
  if (length > buffer.length) {
    buffer = Buffer.allocUnsafeSlow(Math.ceil(length * 1.25));
    known.buffer.copy(buffer, 0, 0, known.length);
  }
  buffer.write(added, known.length);
  return { profile, items, buffer, length };
}

/** The items as a request sends them, each after a comma. The list must not change afterwards. */
export function encodedInput({ input: items, profile, caller: { threadId } }: ModelRequest): string | Buffer {
  if (items.reduce((total, json) => total + json.length, 0) < MIN_KEPT_CHARACTERS) return encode(items, profile);
  const known = byThread.get(threadId);
  const isPrefix = known?.profile === profile && known.items.every((json, index) => json === items[index]);
  const encoded = extended(isPrefix ? known : NOTHING, items, profile);
  byThread.set(threadId, encoded);
  return encoded.buffer.subarray(0, encoded.length);
}
