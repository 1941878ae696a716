/** Stands in for `setTimeout`, so that a timer fires only when the simulation lets time pass. */
export class Clock {
  nowMs = 0;
  readonly timers = new Set<{ atMs: number; fire(): void }>();

  install() {
    Object.assign(globalThis, {
      setTimeout: (fire: () => void, delayMs = 0) => {
        const timer = { atMs: this.nowMs + delayMs, fire, unref: () => timer };
        this.timers.add(timer);
        return timer;
      },
      clearTimeout: (timer) => this.timers.delete(timer),
    });
  }

  /** Fires the earliest timer that is due by `untilMs`. Returns false if there is none. */
  fireNext(untilMs: number) {
    const [timer] = [...this.timers].filter(({ atMs }) => atMs <= untilMs).sort((a, b) => a.atMs - b.atMs);
    if (!timer) return false;
    this.timers.delete(timer);
    this.nowMs = Math.max(this.nowMs, timer.atMs);
    timer.fire();
    return true;
  }
}
