/** Holders of memory, oldest first. Past the limit, the oldest are asked to give theirs up; the newest never is. */
export class MemoryBudget<Holder> {
  readonly #limitBytes: number;
  readonly #evict: (holder: Holder) => void;
  readonly #held = new Map<Holder, number>();
  #totalBytes = 0;

  constructor(limitBytes: number, evict: (holder: Holder) => void) {
    this.#limitBytes = limitBytes;
    this.#evict = evict;
  }

  set(holder: Holder, bytes: number): void {
    this.#forget(holder);
    if (bytes === 0) return;
    this.#held.set(holder, bytes);
    this.#totalBytes += bytes;
    while (this.#totalBytes > this.#limitBytes && this.#held.size > 1) {
      const oldest = this.#held.keys().next().value as Holder;
      this.#forget(oldest);
      this.#evict(oldest);
    }
  }

  #forget(holder: Holder): void {
    this.#totalBytes -= this.#held.get(holder) ?? 0;
    this.#held.delete(holder);
  }
}
