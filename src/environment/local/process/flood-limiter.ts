import { FLOOD_TAIL_BYTES } from "../../process.ts";

/** This much of a process's output is passed on as it comes. */
const UNLIMITED_BYTES = 1024 * 1024 + FLOOD_TAIL_BYTES;
const INTERVAL_MS = 50;

/**
 * Thins a flood where it is read. Past its first megabyte, only the newest `FLOOD_TAIL_BYTES` of each interval are
 * passed on, so the server never has to receive, and collect, what it would throw away.
 */
export class FloodLimiter {
  readonly #pass: (data: Buffer, gapBytes: number) => void;
  #passedBytes = 0;
  #ring: Buffer | null = null;
  /** What has come since the last flush. The ring holds the end of it. */
  #heldBytes = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(pass: (data: Buffer, gapBytes: number) => void) {
    this.#pass = pass;
  }

  /** It keeps no reference to `data`, which may be at most `FLOOD_TAIL_BYTES` long. */
  add(data: Buffer): void {
    if (this.#passedBytes < UNLIMITED_BYTES) {
      this.#passedBytes += data.length;
      this.#pass(data, 0);
      return;
    }
    this.#ring ??= Buffer.allocUnsafeSlow(FLOOD_TAIL_BYTES);
    const copied = data.copy(this.#ring, this.#heldBytes % FLOOD_TAIL_BYTES);
    data.copy(this.#ring, 0, copied);
    this.#heldBytes += data.length;
    this.#timer ??= setTimeout(() => this.flush(), INTERVAL_MS);
  }

  flush(): void {
    const [ring, held] = [this.#ring, this.#heldBytes];
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#heldBytes = 0;
    if (!ring || held === 0) return;
    const seam = held % FLOOD_TAIL_BYTES;
    if (held < FLOOD_TAIL_BYTES) this.#pass(ring.subarray(0, held), 0);
    else this.#pass(Buffer.concat([ring.subarray(seam), ring.subarray(0, seam)]), held - FLOOD_TAIL_BYTES);
  }
}
