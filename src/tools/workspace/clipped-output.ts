/** How far a cut may move to land between two characters. */
const MAX_CONTINUATION_BYTES = 3;

/** Keeps the start and the end of any amount of output, in bounded memory. */
export class ClippedOutput {
  readonly #halfBytes: number;
  readonly #head: Buffer[] = [];
  readonly #tail: Buffer[] = [];
  #headBytes = 0;
  #tailBytes = 0;
  #hasGap = false;
  totalBytes = 0;

  constructor(maxBytes: number) {
    this.#halfBytes = maxBytes / 2;
  }

  add(data: Buffer): void {
    const headRoom = this.#hasGap ? 0 : this.#halfBytes - this.#headBytes;
    this.#headBytes += Math.min(headRoom, data.length);
    this.totalBytes += data.length;
    if (headRoom > 0) this.#head.push(data.subarray(0, headRoom));
    if (data.length <= headRoom) return;
    this.#tail.push(data.subarray(headRoom));
    this.#tailBytes += data.length - headRoom;
    if (this.#tailBytes < 2 * this.#halfBytes) return;
    // Whole pieces are dropped, so nothing is copied.
    let dropped = 0;
    for (const { length } of this.#tail) {
      if (this.#tailBytes - length < this.#halfBytes) break;
      this.#tailBytes -= length;
      dropped++;
    }
    this.#tail.splice(0, dropped);
  }

  /** Counts output that was dropped before it got here. At least half of `maxBytes` must follow it. */
  skip(bytes: number): void {
    this.totalBytes += bytes;
    this.#hasGap = true;
    this.#tail.length = 0;
    this.#tailBytes = 0;
  }

  /** The output, with its middle cut out if it is over `maxBytes`. */
  text(maxBytes: number = Number.POSITIVE_INFINITY): string {
    const kept = Buffer.concat([...this.#head, ...this.#tail]);
    const halfBytes = Math.floor(Math.min(maxBytes / 2, this.#halfBytes));
    if (this.totalBytes <= 2 * halfBytes && !this.#hasGap) return kept.toString();
    const boundary = (from: number, step: number): number => {
      let at = from;
      while (Math.abs(at - from) < MAX_CONTINUATION_BYTES && ((kept[at] ?? 0) & 0xc0) === 0x80) at += step;
      return at;
    };
    const head = kept.subarray(0, Math.max(0, boundary(Math.min(halfBytes, this.#headBytes), -1)));
    const tail = kept.subarray(boundary(kept.length - halfBytes, 1));
    return `${head}\n[… ${this.totalBytes - head.length - tail.length} bytes truncated …]\n${tail}`;
  }
}
