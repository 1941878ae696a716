// The steps by which a request becomes a session. The thread's chart puts them in order.
import { readGitInfo } from "../../src/config/git-info.ts";
import { HeddleError } from "../../src/protocol/errors.ts";
import { breakInHistory } from "../../src/protocol/log.ts";
import type { ThreadSettings } from "../../src/protocol/settings.ts";
import { spawnOriginOf, type ThreadRecord } from "../../src/protocol/thread.ts";
import { NO_SPENDING } from "../../src/protocol/usage.ts";
import { type Claim, FIRST_EPOCH, type ForkPoint, type Store } from "../../src/store/store.ts";
import { logIfBug } from "../../src/support/log.ts";
import { sharedInTick } from "../../src/support/shared-in-tick.ts";
import { INITIAL_SUBMISSION_ID, type SessionSpec, type SessionUpdate } from "../session/contract.ts";
import type { ThreadServices } from "./services.ts";
import type { InitialHistory, Placement, SpawnRequest, ThreadForkOptions } from "./spawn-request.ts";

const ORIGINS = { new: "startup", cleared: "clear", resumed: "resume", forked: "fork" } as const;
const ROOT: Placement = { ancestorIds: [], budgeted: false, dedicatedTo: null };

const gitInfoAt = sharedInTick(readGitInfo);

export const placementOf = ({ placement, config }: SpawnRequest): Placement =>
  placement ??
  (config.runtime.agents.tokenBudget === null && config.runtime.agents.maxCostUsd === null
    ? ROOT
    : { ...ROOT, budgeted: true });

/** Claims a stored thread against other processes, which is the only way to read it. A failed `load` gives it back. */
export async function withClaim<Result>(
  { store, agents }: Pick<ThreadServices, "store" | "agents">,
  threadId: string,
  load: (claim: Claim, placement?: Placement) => Promise<Result>,
): Promise<Result> {
  const claim = await store.claim(threadId);
  try {
    return await agents.withPlacement(claim.record, (placement) => load(claim, placement));
  } catch (error) {
    await store.release(claim.lease).catch(logIfBug);
    throw error;
  }
}

/** The history that a fork of a stored thread starts with. */
export async function forkedHistory(
  store: Store,
  source: ThreadRecord,
  point: ForkPoint,
  options: ThreadForkOptions = {},
): Promise<InitialHistory> {
  const base = { ...point, copy: options.copy };
  if (!options.ephemeral) return { type: "forked", source, base };
  const snapshot = await store.modelHistory(source.id, point.seq);
  if (point.openTurnId) snapshot.push(JSON.stringify(breakInHistory(false)));
  return { type: "forked", source, base, snapshot };
}

function modelHistoryOf(history: InitialHistory): SessionSpec["history"] {
  if (history.type === "resumed") return null;
  if (history.type === "forked") return history.snapshot ?? null;
  return history.entries?.map((entry) => JSON.stringify(entry)) ?? [];
}

export function specOf(record: ThreadRecord, request: SpawnRequest, traced: boolean): SessionSpec {
  const { history, config, inbox } = request;
  const { settings: _, usage, ...identity } = record;
  const claim = history.type === "resumed" ? history.claim : null;
  const lastTurn = claim?.lastTurn;
  return {
    thread: identity,
    config,
    origin: ORIGINS[history.type],
    lease: record.ephemeral ? null : (claim?.lease ?? { threadId: record.id, epoch: FIRST_EPOCH }),
    history: modelHistoryOf(history),
    inbox: claim?.inbox ?? inbox ?? [],
    usage,
    spending: claim?.spending ?? NO_SPENDING,
    requests: claim?.requests ?? [],
    lastTurnId: lastTurn?.id ?? (history.type === "forked" ? history.base?.lastTurnId : null) ?? null,
    unfinished: lastTurn?.cutShort ? { goal: "continue", outputSchema: lastTurn.outputSchema } : null,
    queued: spawnOriginOf(record.source) !== null,
    budgeted: placementOf(request).budgeted,
    rawEvents: request.rawEvents === true,
    traced,
    internal: request.internal === true,
  };
}

export function checkHandshake(first: SessionUpdate, threadId: string): void {
  if (first.type === "configured" && first.submissionId === INITIAL_SUBMISSION_ID) return;
  if (first.type === "stopped" && first.failure) throw new HeddleError(first.failure.code, first.failure.message);
  throw new HeddleError(
    "session_configured_not_first_event",
    `SessionConfiguredNotFirstEvent: thread ${threadId} began with another event`,
  );
}

/** Compared field by field, since the store keeps the fields in another order. */
const sameSettings = (stored: ThreadSettings, settings: ThreadSettings): boolean =>
  Object.entries(settings).every(
    ([name, value]) => JSON.stringify(value) === JSON.stringify(stored[name as keyof ThreadSettings]),
  );

/** Stores a new thread, or the changed settings of a resumed one. Returns the position of the thread's last entry. */
export async function commitRecord(
  store: Store,
  record: ThreadRecord,
  { history, inbox }: SpawnRequest,
): Promise<number> {
  if (record.ephemeral) return 0;
  if (history.type === "resumed") {
    const { lease, head, record: stored } = history.claim;
    return sameSettings(stored.settings, record.settings)
      ? head
      : store.append(lease, { entries: [], settings: record.settings });
  }
  const gitInfo = record.gitInfo ?? (await gitInfoAt(record.settings.cwd));
  const start = history.type === "forked" ? { base: history.base } : { entries: history.entries };
  return store.create({ record: { ...record, gitInfo }, inbox, ...start });
}
