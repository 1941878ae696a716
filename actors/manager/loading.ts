// Resuming and forking: how a stored history becomes a request to create a thread. Call these in its queue.
import { invalidRequest, noRolloutFound } from "../../src/protocol/errors.ts";
import { TURN_ABORTED } from "../../src/protocol/log.ts";
import type { ThreadConfig } from "../../src/protocol/runtime.ts";
import type { ThreadSettings } from "../../src/protocol/settings.ts";
import { spawnOriginOf, type ThreadRecord } from "../../src/protocol/thread.ts";
import type { ForkCut, ForkPoint } from "../../src/store/store.ts";
import { ignore } from "../../src/support/deferred.ts";
import type { LiveThread } from "./live-thread.ts";
import type { Manager } from "./manager.ts";
import type { InitialHistory, SpawnRequest, ThreadOptions } from "./spawn-request.ts";

/** Resolves the config of a thread that has these stored settings. The manager itself reads no config file. */
export type Configure = (stored?: ThreadSettings) => Promise<ThreadConfig>;

/** Claims a stored thread against other processes, and only then reads it. */
export async function loadThread(
  manager: Manager,
  threadId: string,
  configure: Configure,
  options: ThreadOptions & Pick<SpawnRequest, "revives">,
): Promise<LiveThread> {
  const claim = await manager.store.claim(threadId);
  try {
    const config = await configure(claim.record.settings);
    const request: SpawnRequest = { ...options, config, history: { type: "resumed", claim } };
    if (!spawnOriginOf(claim.record.source)) return await manager.create(request);
    return await manager.agents.trees.use(claim.record, (tree, node) => {
      tree.checkNotClosing(node);
      return manager.create({ ...request, placement: tree.placementOf(node) });
    });
  } catch (error) {
    await manager.store.release(claim.lease).catch(ignore);
    throw error;
  }
}

/** A thread that is already loaded is returned as it is. */
export async function resumeThread(
  manager: Manager,
  threadId: string,
  configure: Configure,
  options: ThreadOptions = {},
): Promise<LiveThread> {
  const loaded = manager.get(threadId);
  if (loaded) {
    await manager.sessionOf(loaded);
    return loaded;
  }
  const thread = await loadThread(manager, threadId, configure, options);
  manager.setStatus(thread, thread.status);
  return thread;
}

export interface ForkOptions extends ThreadOptions {
  cut?: ForkCut;
  /** Copy the history, in place of referring to it. */
  copy?: boolean;
}

/** The history that a fork of a stored thread starts with. */
export async function forkedHistory(
  { store }: Manager,
  source: ThreadRecord,
  point: ForkPoint,
  options: ForkOptions = {},
): Promise<InitialHistory> {
  const base = { ...point, copy: options.copy };
  if (!options.ephemeral) return { type: "forked", source, base };
  const snapshot = await store.modelHistory(source.id, point.seq);
  if (point.openTurnId) snapshot.push(JSON.stringify({ kind: "model", item: TURN_ABORTED }));
  return { type: "forked", source, base, snapshot };
}

export async function forkThread(
  manager: Manager,
  sourceId: string,
  configure: Configure,
  options: ForkOptions = {},
): Promise<LiveThread> {
  if (manager.get(sourceId)?.record.ephemeral)
    throw invalidRequest(`thread ${sourceId} is ephemeral, so it cannot be forked`);
  // Both are asked at once, but a missing source is the better error.
  const point = manager.store.forkPoint(sourceId, options.cut ?? { type: "now" });
  point.catch(ignore);
  const source = await manager.store.read(sourceId);
  if (!source) throw manager.explained(sourceId, noRolloutFound(sourceId));
  if (source.archived) throw invalidRequest(`thread ${sourceId} is archived: unarchive it first`);
  const config = await configure(source.settings);
  return manager.create({ ...options, config, history: await forkedHistory(manager, source, await point, options) });
}
