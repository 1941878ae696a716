// Paces a worker's requests to one model at one provider. A 429 slows all workers down together, and they speed up
// again as requests are accepted, much as TCP does with packets.
import type { IncomingHttpHeaders } from "node:http";
import { retryAfterOf } from "./failures.ts";
import type { SharedPace } from "./shared-pace.ts";

/** Until a provider has accepted some requests, only this many, over all workers, wait for its verdict. */
const FIRST_WINDOW = 16;
const WINDOW_GAIN = 0.25;
/** Refusals come at once, so a request that has had none for this long counts as accepted. */
const VERDICT_MS = 500;
/** That time is counted in ticks, so that a busy worker does not take its own delay for the provider's silence. */
const VERDICT_TICKS = 10;

const SLOWDOWN = 0.9;
/** Added to the requests a second by each accepted one: 2% a second near the limit, and 50% while that is not known. */
const GAIN = { careful: 0.02, bold: 0.5 };
const CAREFUL_MS = 10_000;
/** While a provider takes nothing at all, it is asked this often. */
const PROBE_MS = 250;
/** With no 429 for this long, the pace is free again. */
const FORGET_MS = 60_000;
/** A few requests are never held below this rate, since each has a backoff of its own. A crowd is. */
const FLOOR_PER_SECOND = 5;
const FEW = 4;

const REMAINING_HEADERS = [
  "x-ratelimit-remaining-requests",
  "x-ratelimit-remaining-tokens",
  "anthropic-ratelimit-requests-remaining",
  "anthropic-ratelimit-tokens-remaining",
];

/** Reports how a request fared: with the response's head, or with nothing if there was none. Only the first call counts. */
export type Verdict = (status?: number, headers?: IncomingHttpHeaders) => void;

export class Pacer {
  readonly #pace: SharedPace;
  #windowGrowth = 0;
  #undecided = 0;
  readonly #waiting = new Set<() => void>();
  #timer: NodeJS.Timeout | undefined;

  constructor(pace: SharedPace) {
    this.#pace = pace;
  }

  get isLimited(): boolean {
    return this.#pace.rate !== Number.POSITIVE_INFINITY;
  }

  /** Returns a promise only when the request must wait. */
  admit(signal: AbortSignal): Verdict | Promise<Verdict> {
    signal.throwIfAborted();
    if (this.#waiting.size === 0 && this.#mayStart()) return this.#start();
    return new Promise((resolve, reject) => {
      const grant = (): void => {
        signal.removeEventListener("abort", leave);
        resolve(this.#start());
      };
      const leave = (): void => {
        this.#waiting.delete(grant);
        this.#serve();
        reject(signal.reason);
      };
      signal.addEventListener("abort", leave, { once: true });
      this.#waiting.add(grant);
      this.#serve();
    });
  }

  get #window(): number {
    return FIRST_WINDOW / this.#pace.workers + this.#windowGrowth;
  }

  #mayStart(): boolean {
    return this.#undecided < this.#window && performance.now() >= this.#pace.nextAtMs;
  }

  #start(): Verdict {
    const startedAtMs = performance.now();
    if (startedAtMs - this.#pace.slowedAtMs > FORGET_MS) this.#pace.rate = Number.POSITIVE_INFINITY;
    // Timers are late, so a little of the time that has passed unused is made up for.
    const intervalMs = 1000 / this.#pace.rate;
    this.#pace.nextAtMs = Math.max(this.#pace.nextAtMs, startedAtMs - 2 * intervalMs) + intervalMs;
    this.#undecided++;
    let decided = false;
    const decide = (windowGain: number): void => {
      if (decided) return;
      decided = true;
      clearInterval(silence);
      this.#undecided--;
      // A window that held nobody back has not been tried.
      if (this.#waiting.size > 0) this.#windowGrowth += windowGain;
      this.#serve();
    };
    let ticks = 0;
    const silence = setInterval(() => ++ticks === VERDICT_TICKS && decide(1), VERDICT_MS / VERDICT_TICKS).unref();
    return (status, headers = {}) => {
      if (status === 200) this.#noteAccepted();
      if (status === 429 || REMAINING_HEADERS.some((name) => headers[name] === "0"))
        this.#slowDown(startedAtMs, status === 429 ? retryAfterOf(headers) : undefined);
      decide(status === 200 ? WINDOW_GAIN : 0);
    };
  }

  #noteAccepted(): void {
    const nowMs = performance.now();
    this.#pace.noteAccepted(nowMs);
    this.#pace.rate += nowMs < this.#pace.carefulUntilMs ? GAIN.careful : GAIN.bold;
  }

  #slowDown(startedAtMs: number, pauseMs = 0): void {
    const nowMs = performance.now();
    this.#pace.nextAtMs = Math.max(this.#pace.nextAtMs, nowMs + pauseMs);
    // Requests that were under way at the last slowdown say nothing new.
    if (startedAtMs <= this.#pace.slowedAtMs) return;
    // Nothing has got through since then, so the limit's period is not over. That says nothing of the rate either.
    if (this.#pace.lastAcceptedAtMs < this.#pace.slowedAtMs) {
      this.#pace.nextAtMs = Math.max(this.#pace.nextAtMs, nowMs + PROBE_MS);
      return;
    }
    const achieved = this.#pace.acceptedInLastSecond(nowMs);
    // A first burst that is cut short at once shows only how small a burst may be.
    this.#pace.carefulUntilMs = this.isLimited || achieved >= FIRST_WINDOW ? nowMs + CAREFUL_MS : 0;
    const wanted = this.isLimited
      ? Math.max(this.#pace.rate / 2, SLOWDOWN * Math.min(achieved, this.#pace.rate))
      : SLOWDOWN * achieved;
    this.#pace.rate = Math.max(wanted, FLOOR_PER_SECOND / Math.max(1, this.#waiting.size / FEW));
    this.#pace.nextAtMs = Math.max(this.#pace.nextAtMs, nowMs + 1000 / this.#pace.rate);
    this.#pace.slowedAtMs = nowMs;
    this.#windowGrowth = 0;
  }

  #serve(): void {
    clearTimeout(this.#timer);
    for (const grant of this.#waiting) {
      if (!this.#mayStart()) break;
      this.#waiting.delete(grant);
      grant();
    }
    if (this.#waiting.size > 0 && this.#undecided < this.#window)
      this.#timer = setTimeout(() => this.#serve(), Math.max(0, this.#pace.nextAtMs - performance.now()));
  }
}
