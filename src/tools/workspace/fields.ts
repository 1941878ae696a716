// Arguments that several tools share.
import * as z from "zod";

/** It ends up in a path or a command line, where a NUL would cut it short. */
export const Text = z.string().refine((text) => !text.includes("\0"), "must not hold a NUL character");

export const MaxOutputTokens = z
  .number()
  .nonnegative()
  .optional()
  .describe("Longer output loses its middle. Use it to get less than the usual limit.");

export const YIELD_MS = { least: 250, most: 30_000, mostPolling: 300_000, exec: 10_000, polling: 5_000 };

export const clampYield = (ms: number, mostMs: number = YIELD_MS.most): number =>
  Math.min(Math.max(ms, YIELD_MS.least), mostMs);
