// List prices. Some vendors charge more for a long request, and OpenAI by its service tier too.
import type { Price } from "../../protocol/usage.ts";

export interface PriceTier extends Price {
  /** It holds for a request with more input tokens than this. */
  above: number;
}

/** For a model on the user's own machine. */
export const FREE: readonly PriceTier[] = [{ above: 0, input: 0, cachedInput: 0, cacheWrite: 0, output: 0 }];

const SERVICE_TIER_FACTORS = new Map([
  ["flex", 0.5],
  ["priority", 2],
]);

/** Reads the last column of the table of hosted models. */
export const tiersOf = (column: string): PriceTier[] =>
  column
    .split(", ")
    .filter(Boolean)
    .map((tier) => {
      const [above = 0, input = 0, cachedInput = 0, cacheWrite = 0, output = 0] = tier.split(" ").map(Number);
      return { above, input, cachedInput, cacheWrite, output };
    });

export function priceFor(tiers: readonly PriceTier[], inputTokens: number, serviceTier: string | null): Price | null {
  const tier = tiers.findLast(({ above }) => inputTokens > above) ?? tiers[0];
  if (!tier) return null;
  const factor = SERVICE_TIER_FACTORS.get(serviceTier ?? "") ?? 1;
  const { input, cachedInput, cacheWrite, output } = tier;
  return {
    input: input * factor,
    cachedInput: cachedInput * factor,
    cacheWrite: cacheWrite * factor,
    output: output * factor,
  };
}
