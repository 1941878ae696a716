const NEWLINE = 0x0a;

/** Splits bytes into lines. Unlike `readline`, it holds at most `maxBytes` of one, and reports a longer one at once. */
export class LineReader {
  readonly #maxBytes: number;
  readonly #onLine: (line: string) => void;
  readonly #onOverflow: () => void;
  readonly #decoder = new TextDecoder();
  /** Null while the rest of an overlong line is being skipped. */
  #pieces: Buffer[] | null = [];
  #bytes = 0;

  constructor(maxBytes: number, onLine: (line: string) => void, onOverflow: () => void) {
    this.#maxBytes = maxBytes;
    this.#onLine = onLine;
    this.#onOverflow = onOverflow;
  }

  push(chunk: Buffer): void {
    let from = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, from)) {
      this.#add(chunk.subarray(from, end));
      this.endLine();
      from = end + 1;
    }
    if (from < chunk.length) this.#add(chunk.subarray(from));
  }

  endLine(): void {
    const pieces = this.#pieces;
    this.#pieces = [];
    this.#bytes = 0;
    if (pieces?.length) this.#onLine(this.#decoder.decode(pieces.length === 1 ? pieces[0] : Buffer.concat(pieces)));
  }

  #add(piece: Buffer): void {
    this.#bytes += piece.length;
    this.#pieces?.push(piece);
    if (!this.#pieces || this.#bytes <= this.#maxBytes) return;
    this.#pieces = null;
    this.#onOverflow();
  }
}
