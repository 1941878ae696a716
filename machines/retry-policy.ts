// When a failed request to the model is made again, and after how long.

export interface RetryLimits {
  /** For each announced attempt, the repeats that nobody is told of. */
  maxSilentRetries: number;
  maxRetries: number;
  /** A rate limit is waited out for this long, however many attempts that takes. */
  rateLimitPatienceMs: number;
}

export interface Retryable {
  retryable?: boolean;
  /** None of the reply had come, so a client has nothing to forget. */
  silent?: boolean;
  rateLimited?: boolean;
  retryAfterMs?: number;
}

/** The failed attempts since the model last answered. */
export interface Retries {
  announced: number;
  /** Since the last announced one. */
  silent: number;
  delayMs: number;
  waitedMs: number;
}

export const NO_RETRIES: Retries = { announced: 0, silent: 0, delayMs: 0, waitedMs: 0 };

const FIRST_BACKOFF_MS = 200;
const MAX_BACKOFF_MS = 30_000;

const isSilent = (past: Retries, failure: Retryable, limits: RetryLimits): boolean =>
  failure.silent === true && past.silent < limits.maxSilentRetries;

export const mayRetry = (past: Retries, failure: Retryable, limits: RetryLimits): boolean =>
  isSilent(past, failure, limits) ||
  (failure.retryable === true && past.announced < limits.maxRetries) ||
  (failure.rateLimited === true && past.waitedMs < limits.rateLimitPatienceMs);

export function nextRetry(past: Retries, failure: Retryable, limits: RetryLimits): Retries {
  const silent = isSilent(past, failure, limits);
  const backoffMs = Math.min(FIRST_BACKOFF_MS * 2 ** (silent ? past.silent : past.announced), MAX_BACKOFF_MS);
  // The jitter keeps agents that failed together from coming back together.
  const delayMs = Math.max(failure.retryAfterMs ?? 0, backoffMs * (0.75 + Math.random() / 2));
  const counts = silent ? { silent: past.silent + 1 } : { silent: 0, announced: past.announced + 1 };
  return { ...past, ...counts, delayMs, waitedMs: past.waitedMs + delayMs };
}
