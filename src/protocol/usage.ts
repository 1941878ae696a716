// What model calls have cost.
import type { TokenCounts } from "./model-items.ts";

/** Dollars for a million tokens. */
export interface Price {
  input: number;
  cachedInput: number;
  cacheWrite: number;
  output: number;
}

export interface Spending extends TokenCounts {
  /** Of the calls whose price is known. */
  costUsd: number;
  unpricedTokens: number;
}

/** As clients are given it. */
export interface Usage extends Omit<TokenCounts, "totalTokens"> {
  /** Null if the price of any call is unknown. */
  costUsd: number | null;
}

export const NO_TOKENS: TokenCounts = {
  totalTokens: 0,
  inputTokens: 0,
  cachedInputTokens: 0,
  cacheWriteInputTokens: 0,
  outputTokens: 0,
  reasoningOutputTokens: 0,
};

export const NO_SPENDING: Spending = { ...NO_TOKENS, costUsd: 0, unpricedTokens: 0 };

/** Adds the fields that `left` has. */
export function sum<Counts extends Record<keyof Counts, number>>(left: Counts, right: Counts): Counts {
  const total: Record<keyof Counts, number> = { ...left };
  for (const name of Object.keys(left) as (keyof Counts)[]) total[name] = left[name] + right[name];
  return total as Counts;
}

export const spendingOf = (counts: TokenCounts, costUsd: number | undefined): Spending => ({
  ...counts,
  costUsd: costUsd ?? 0,
  unpricedTokens: costUsd === undefined ? counts.totalTokens : 0,
});

export function costOf(
  { inputTokens, cachedInputTokens, cacheWriteInputTokens, outputTokens }: TokenCounts,
  price: Price,
): number {
  const plain = Math.max(0, inputTokens - cachedInputTokens - cacheWriteInputTokens);
  const input = plain * price.input + cachedInputTokens * price.cachedInput + cacheWriteInputTokens * price.cacheWrite;
  return (input + outputTokens * price.output) / 1e6;
}

export const usageOf = ({ totalTokens: _, unpricedTokens, costUsd, ...counts }: Spending): Usage => ({
  ...counts,
  // Rounding hides the noise of adding fractions.
  costUsd: unpricedTokens > 0 ? null : Number(costUsd.toPrecision(12)),
});
