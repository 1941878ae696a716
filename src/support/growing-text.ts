const FIRST_BYTES = 256;

/**
 * Text that grows by small pieces, kept outside V8's heap. Joined with `+=`, each piece would stay behind as two
 * objects, and with a thousand streams the collector would take a third of a core to trace them.
 */
export class GrowingText {
  #buffer = Buffer.allocUnsafe(FIRST_BYTES);
  #bytes = 0;

  get length(): number {
    return this.#bytes / 2;
  }

  add(piece: string): void {
    const needed = this.#bytes + piece.length * 2;
    if (needed > this.#buffer.length) this.#buffer = Buffer.concat([this.#buffer], needed * 2);
    // UTF-16, since a piece may end in half of a character.
    this.#bytes += this.#buffer.write(piece, this.#bytes, "utf16le");
  }

  toString(): string {
    return this.#buffer.toString("utf16le", 0, this.#bytes);
  }
}
