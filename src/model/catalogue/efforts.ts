import type { ModelProfile } from "./catalogue.ts";

const ASCENDING = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

/** Codex's clients offer "ultra", which no API takes. */
export const apiEffort = (effort: string): string => (effort === "ultra" ? "max" : effort);

/** The effort to send: the wanted one if the model takes it, else the next above, else its highest. */
export function effortFor({ efforts, defaultEffort }: ModelProfile, wanted: string | null): string | null {
  if (wanted === null) return defaultEffort;
  const effort = apiEffort(wanted);
  const rank = ASCENDING.indexOf(effort);
  // New efforts appear faster than this list grows, so an unknown one is the provider's to judge.
  if (efforts === null || (rank < 0 && efforts.length > 0)) return effort;
  return efforts.find((level) => ASCENDING.indexOf(level) >= rank) ?? efforts.at(-1) ?? null;
}
