// What is known of a provider's rate limit, in memory that all of a server's workers share. `performance.now()` is
// one clock for all of them. There is no lock: a lost update only lets one request start a little early.
import { crc32 } from "node:zlib";

/** Pairs of a provider and a model. Any further pair is paced by each worker alone. */
const MAX_PACES = 256;
/** Accepted requests are counted by ticks, of which a second has this many. */
const TICKS = 20;
const TICK_MS = 1000 / TICKS;

const [RATE, NEXT_AT, SLOWED_AT, CAREFUL_UNTIL, ACCEPTED_AT, WORKERS, FIRST_TICK] = [0, 1, 2, 3, 4, 5, 6];
const PACE_BYTES = (FIRST_TICK + 2 * TICKS) * Float64Array.BYTES_PER_ELEMENT;
const KEY_BYTES = MAX_PACES * Uint32Array.BYTES_PER_ELEMENT;

export const newPaceMemory = (): SharedArrayBuffer => new SharedArrayBuffer(KEY_BYTES + MAX_PACES * PACE_BYTES);

/** All zeros stand for a pace that no 429 has slowed. */
export class SharedPace {
  readonly #cells: Float64Array;

  constructor(memory: SharedArrayBuffer, key: string) {
    const keys = new Uint32Array(memory, 0, MAX_PACES);
    const hash = crc32(key) || 1;
    const index = keys.findIndex((_, at) => [0, hash].includes(Atomics.compareExchange(keys, at, 0, hash)));
    const length = PACE_BYTES / Float64Array.BYTES_PER_ELEMENT;
    this.#cells =
      index < 0 ? new Float64Array(length) : new Float64Array(memory, KEY_BYTES + index * PACE_BYTES, length);
    this.#cells[WORKERS] = this.workers + 1;
  }

  /** How many have used this pace. */
  get workers(): number {
    return this.#read(WORKERS);
  }

  /** Requests a second. */
  get rate(): number {
    return this.#read(RATE) || Number.POSITIVE_INFINITY;
  }
  set rate(value: number) {
    this.#cells[RATE] = value;
  }

  get nextAtMs(): number {
    return this.#read(NEXT_AT);
  }
  set nextAtMs(value: number) {
    this.#cells[NEXT_AT] = value;
  }

  get slowedAtMs(): number {
    return this.#read(SLOWED_AT) || Number.NEGATIVE_INFINITY;
  }
  set slowedAtMs(value: number) {
    this.#cells[SLOWED_AT] = value;
  }

  get carefulUntilMs(): number {
    return this.#read(CAREFUL_UNTIL);
  }
  set carefulUntilMs(value: number) {
    this.#cells[CAREFUL_UNTIL] = value;
  }

  get lastAcceptedAtMs(): number {
    return this.#read(ACCEPTED_AT);
  }

  noteAccepted(nowMs: number): void {
    const tick = Math.floor(nowMs / TICK_MS);
    this.#cells.set([tick, this.#acceptedIn(tick) + 1], cellOf(tick));
    this.#cells[ACCEPTED_AT] = nowMs;
  }

  acceptedInLastSecond(nowMs: number): number {
    const tick = Math.floor(nowMs / TICK_MS);
    return Array.from({ length: TICKS }, (_, age) => this.#acceptedIn(tick - age)).reduce((sum, each) => sum + each);
  }

  #acceptedIn(tick: number): number {
    return tick >= 0 && this.#read(cellOf(tick)) === tick ? this.#read(cellOf(tick) + 1) : 0;
  }

  #read(cell: number): number {
    return this.#cells[cell] ?? 0;
  }
}

/** Each tick has two cells in a ring: its number, and its count. */
const cellOf = (tick: number): number => FIRST_TICK + 2 * (tick % TICKS);
