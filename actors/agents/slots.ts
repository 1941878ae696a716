/** A tree's slots for running agents, given out in the order asked. Each tree has its own, so none starves another. */
export class Slots {
  readonly #capacity: () => number;
  readonly #holders = new Set<string>();
  readonly #waiting = new Map<string, () => void>();
  #pauses = 0;

  constructor(capacity: () => number) {
    this.#capacity = capacity;
  }

  get queued(): number {
    return this.#waiting.size;
  }

  take(agentId: string): Promise<void> {
    return new Promise((grant) => {
      this.#waiting.set(agentId, grant);
      this.#grant();
    });
  }

  /** Gives up a slot, or the wait for one. */
  release(agentId: string): void {
    this.#waiting.get(agentId)?.();
    this.#waiting.delete(agentId);
    this.#holders.delete(agentId);
    this.#grant();
  }

  /** Grants nothing meanwhile, so that stopping some agents does not start the next. */
  async whilePaused(work: () => Promise<void>): Promise<void> {
    this.#pauses++;
    try {
      await work();
    } finally {
      this.#pauses--;
      this.#grant();
    }
  }

  #grant(): void {
    for (const [agentId, grant] of this.#waiting) {
      if (this.#pauses > 0 || this.#holders.size >= this.#capacity()) return;
      this.#waiting.delete(agentId);
      this.#holders.add(agentId);
      grant();
    }
  }
}
