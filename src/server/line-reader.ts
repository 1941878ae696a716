const NEWLINE = 0x0a;

/** Splits bytes into lines. Unlike `readline`, it holds at most `maxBytes` of one, and reports a longer one at once. */
export class LineReader {
  readonly #maxBytes: number;
  readonly #decoder = new TextDecoder();
  /** Null while the rest of an overlong line is being skipped. */
  #pieces: Buffer[] | null = [];
  #bytes = 0;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  /** Yields each line that the chunk completes, and null for one that it makes too long. */
  *read(chunk: Buffer): Generator<string | null> {
    for (let from = 0; from < chunk.length; ) {
      const newline = chunk.indexOf(NEWLINE, from);
      const end = newline < 0 ? chunk.length : newline;
      this.#pieces?.push(chunk.subarray(from, end));
      this.#bytes += end - from;
      from = end + 1;
      if (this.#pieces && this.#bytes > this.#maxBytes) {
        this.#pieces = null;
        yield null;
      }
      if (newline >= 0) yield this.rest();
    }
  }

  /** Takes what there is of the current line. */
  rest(): string {
    const pieces = this.#pieces ?? [];
    this.#pieces = [];
    this.#bytes = 0;
    return this.#decoder.decode(pieces.length === 1 ? pieces[0] : Buffer.concat(pieces));
  }
}
