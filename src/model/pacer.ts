// Paces all of a worker's requests to one model at one provider. A 429 slows them down together, and they speed up
// again as requests are accepted, much as TCP does with packets.
import type { IncomingHttpHeaders } from "node:http";
import { retryAfterOf } from "./failures.ts";

/** Until a provider has accepted some requests, only this many may wait for its verdict. It grows as they do. */
const FIRST_WINDOW = 16;
const WINDOW_GAIN = 0.25;
/** Refusals come at once, so a request that has had none for this long counts as accepted. */
const VERDICT_MS = 500;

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
  /** Requests a second. */
  #rate = Number.POSITIVE_INFINITY;
  #window = FIRST_WINDOW;
  #undecided = 0;
  #nextAtMs = 0;
  #slowedAtMs = Number.NEGATIVE_INFINITY;
  #carefulUntilMs = 0;
  /** When each request of the last second was accepted. */
  #acceptedAtMs: number[] = [];
  readonly #waiting = new Set<() => void>();
  #timer: NodeJS.Timeout | undefined;

  get isLimited(): boolean {
    return this.#rate !== Number.POSITIVE_INFINITY;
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

  #mayStart(): boolean {
    return this.#undecided < this.#window && performance.now() >= this.#nextAtMs;
  }

  #start(): Verdict {
    const startedAtMs = performance.now();
    if (startedAtMs - this.#slowedAtMs > FORGET_MS) this.#rate = Number.POSITIVE_INFINITY;
    // Timers are late, so a little of the time that has passed unused is made up for.
    const intervalMs = 1000 / this.#rate;
    this.#nextAtMs = Math.max(this.#nextAtMs, startedAtMs - 2 * intervalMs) + intervalMs;
    this.#undecided++;
    let decided = false;
    const decide = (windowGain: number): void => {
      if (decided) return;
      decided = true;
      clearTimeout(silence);
      this.#undecided--;
      this.#window += windowGain;
      this.#serve();
    };
    const silence = setTimeout(decide, VERDICT_MS, 1).unref();
    return (status, headers = {}) => {
      if (status === 200) this.#noteAccepted();
      if (status === 429 || REMAINING_HEADERS.some((name) => headers[name] === "0"))
        this.#slowDown(startedAtMs, status === 429 ? retryAfterOf(headers) : undefined);
      decide(status === 200 ? WINDOW_GAIN : 0);
    };
  }

  #noteAccepted(): void {
    const nowMs = performance.now();
    this.#acceptedAtMs.push(nowMs);
    while ((this.#acceptedAtMs[0] as number) < nowMs - 1000) this.#acceptedAtMs.shift();
    this.#rate += nowMs < this.#carefulUntilMs ? GAIN.careful : GAIN.bold;
  }

  #slowDown(startedAtMs: number, pauseMs = 0): void {
    const nowMs = performance.now();
    this.#nextAtMs = Math.max(this.#nextAtMs, nowMs + pauseMs);
    // Requests that were under way at the last slowdown say nothing new.
    if (startedAtMs <= this.#slowedAtMs) return;
    // Nothing has got through since then, so the limit's period is not over. That says nothing of the rate either.
    if ((this.#acceptedAtMs.at(-1) ?? 0) < this.#slowedAtMs) {
      this.#nextAtMs = Math.max(this.#nextAtMs, nowMs + PROBE_MS);
      return;
    }
    const achieved = this.#acceptedAtMs.filter((atMs) => atMs >= nowMs - 1000).length;
    // A first burst that is cut short at once shows only how small a burst may be.
    this.#carefulUntilMs = this.isLimited || achieved >= FIRST_WINDOW ? nowMs + CAREFUL_MS : 0;
    const wanted = this.isLimited
      ? Math.max(this.#rate / 2, SLOWDOWN * Math.min(achieved, this.#rate))
      : SLOWDOWN * achieved;
    this.#rate = Math.max(wanted, FLOOR_PER_SECOND / Math.max(1, this.#waiting.size / FEW));
    this.#nextAtMs = Math.max(this.#nextAtMs, nowMs + 1000 / this.#rate);
    this.#slowedAtMs = nowMs;
    this.#window = FIRST_WINDOW;
  }

  #serve(): void {
    clearTimeout(this.#timer);
    for (const grant of this.#waiting) {
      if (!this.#mayStart()) break;
      this.#waiting.delete(grant);
      grant();
    }
    if (this.#waiting.size > 0 && this.#undecided < this.#window)
      this.#timer = setTimeout(() => this.#serve(), this.#nextAtMs - performance.now());
  }
}
