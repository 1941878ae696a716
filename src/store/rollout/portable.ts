import { HARMLESS } from "../../config/harmless.ts";
import type { ThreadRecord } from "../../protocol/thread.ts";

/**
 * What of a thread may pass through a rollout, in either direction. People share these files, so one must give away no
 * key, start no program, and name no worktree, which deleting the thread would remove.
 */
export function portable(record: ThreadRecord): ThreadRecord {
  const { settings, agent } = record;
  const harmless = Object.entries(settings.configOverrides).filter(([key]) => HARMLESS.has(key));
  return {
    ...record,
    settings: { ...settings, configOverrides: Object.fromEntries(harmless) },
    agent: agent && { ...agent, worktree: null },
  };
}
