const NEWLINE = 0x0a;
const EDGE_BYTES = 256;

/** Is told how a line that was too long began and ended, once it has ended. */
type OnSkipped = (head: string, tail: string) => void;

const tailOf = (pieces: Buffer[]): Buffer =>
  Buffer.concat(pieces.slice(-EDGE_BYTES).map((piece) => piece.subarray(-EDGE_BYTES))).subarray(-EDGE_BYTES);

/** Splits bytes into lines. Unlike `readline`, it holds at most `maxBytes` of one, and reports a longer one at once. */
export class LineReader {
  readonly #maxBytes: number;
  readonly #decoder = new TextDecoder();
  readonly #onSkipped: OnSkipped | undefined;
  #pieces: Buffer[] = [];
  /** Set while the rest of an overlong line is being skipped. */
  #skipped: { head: Buffer; tail: Buffer } | null = null;
  #bytes = 0;

  constructor(maxBytes: number, onSkipped?: OnSkipped) {
    this.#onSkipped = onSkipped;
    this.#maxBytes = maxBytes;
  }

  /** Yields each line that the chunk completes, and null for one that it makes too long. */
  *read(chunk: Buffer): Generator<string | null> {
    for (let from = 0; from < chunk.length; ) {
      const newline = chunk.indexOf(NEWLINE, from);
      const end = newline < 0 ? chunk.length : newline;
      const piece = chunk.subarray(from, end);
      if (this.#skipped) this.#skipped.tail = tailOf([this.#skipped.tail, piece]);
      else this.#pieces.push(piece);
      this.#bytes += end - from;
      from = end + 1;
      if (!this.#skipped && this.#bytes > this.#maxBytes) {
        this.#skipped = {
          head: Buffer.concat(this.#pieces, Math.min(this.#bytes, EDGE_BYTES)),
          tail: tailOf(this.#pieces),
        };
        this.#pieces = [];
        yield null;
      }
      if (newline >= 0) yield this.rest();
    }
  }

  /** Takes what there is of the current line. */
  rest(): string {
    const pieces = this.#pieces;
    if (this.#skipped) this.#onSkipped?.(this.#skipped.head.toString(), this.#skipped.tail.toString());
    this.#skipped = null;
    this.#pieces = [];
    this.#bytes = 0;
    return this.#decoder.decode(pieces.length === 1 ? pieces[0] : Buffer.concat(pieces));
  }
}
