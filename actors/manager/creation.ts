// The creation transaction. An id does not mean a thread, a stored record does not mean a session, and a session
// does not mean a published thread. Every thread takes this one path from the first to the last.

import { readGitInfo } from "../../src/config/git-info.ts";
import { HeddleError } from "../../src/protocol/errors.ts";
import type { ThreadSettings } from "../../src/protocol/settings.ts";
import { spawnOriginOf, type ThreadRecord } from "../../src/protocol/thread.ts";
import { FIRST_EPOCH } from "../../src/store/store.ts";
import { sharedInTick } from "../../src/support/shared-in-tick.ts";
import { traced } from "../../src/tracing/span.ts";
import { INITIAL_SUBMISSION_ID, type News, type SessionSpec } from "../session/contract.ts";
import { LiveThread } from "./live-thread.ts";
import type { Manager } from "./manager.ts";
import { SessionLink } from "./session-link.ts";
import { type InitialHistory, normalise, type SpawnRequest } from "./spawn-request.ts";

const ORIGINS = { new: "startup", cleared: "clear", resumed: "resume", forked: "fork" } as const;
const NO_ANCESTORS: readonly string[] = [];

const gitInfoAt = sharedInTick(readGitInfo);

export async function createThread(manager: Manager, request: SpawnRequest): Promise<LiveThread> {
  const record = normalise(request, manager.defaults);
  const thread = request.revives ?? newLiveThread(record, request);
  const mark = manager.mcp.markStart();
  const phase = <Result>(name: string, work: () => Promise<Result>): Promise<Result> =>
    traced(request.span, name, { "gen_ai.conversation.id": record.id }, work);
  let link: SessionLink | undefined;
  try {
    if (!request.revives) thread.data = await manager.extensions.initialData(thread, request.data);
    const spec = { ...specOf(thread, record, request), traced: manager.tracing !== undefined };
    const created = new SessionLink(manager, thread, spec);
    link = created;
    await phase("spawn.create", async () => checkHandshake(await created.firstNews(), record.id));
    await phase("spawn.publish", () => manager.publish(created));
    const head = await phase("spawn.commit", () => commit(manager, record, request));
    Object.assign(thread, { record, tokens: spec.tokens, lastTurnId: spec.lastTurnId });
    link.register(head);
  } catch (error) {
    await link?.discard(error);
    throw error;
  } finally {
    manager.mcp.unmark(mark);
  }
  if (mark.invalidated) await manager.mcp.refresh(thread);
  if (!request.revives) await manager.extensions.loaded(thread, request.history.type === "resumed");
  return thread;
}

const newLiveThread = (record: ThreadRecord, { config, placement, rawEvents, internal }: SpawnRequest): LiveThread =>
  new LiveThread(record, config, {
    placement: placement ?? {
      ancestorIds: NO_ANCESTORS,
      budgeted: config.runtime.agents.tokenBudget !== null,
      dedicatedTo: null,
    },
    rawEvents: rawEvents === true,
    internal: internal === true,
  });

function modelHistoryOf(history: InitialHistory): SessionSpec["history"] {
  if (history.type === "resumed") return null;
  if (history.type === "forked") return history.snapshot ?? null;
  return history.entries?.map((entry) => JSON.stringify(entry)) ?? [];
}

function specOf(
  thread: LiveThread,
  record: ThreadRecord,
  { history, config, inbox, revives }: SpawnRequest,
): Omit<SessionSpec, "traced"> {
  const { settings: _, usage, ...identity } = record;
  const claim = history.type === "resumed" ? history.claim : null;
  const lastTurn = claim?.lastTurn;
  const isSubagent = spawnOriginOf(record.source) !== null;
  const { placement, rawEvents, internal } = thread.options;
  return {
    thread: identity,
    config,
    origin: ORIGINS[history.type],
    lease: record.ephemeral ? null : (claim?.lease ?? { threadId: record.id, epoch: FIRST_EPOCH }),
    history: modelHistoryOf(history),
    inbox: claim?.inbox ?? inbox ?? [],
    usage,
    tokens: claim?.tokens ?? 0,
    lastTurnId: lastTurn?.id ?? (history.type === "forked" ? history.base?.lastTurnId : null) ?? null,
    unfinished: lastTurn?.cutShort ? { goal: "continue", outputSchema: lastTurn.outputSchema } : null,
    // A stored subagent is reloaded on demand, so it need not stay; an ephemeral one could not come back.
    watched: revives ? thread.subscribers.size > 0 : !isSubagent || record.ephemeral,
    queued: isSubagent,
    budgeted: placement.budgeted,
    rawEvents,
    internal,
  };
}

function checkHandshake(first: News, threadId: string): void {
  if (first.type === "configured" && first.submissionId === INITIAL_SUBMISSION_ID) return;
  if (first.type === "stopped" && first.failure) throw new HeddleError(first.failure.code, first.failure.message);
  throw new HeddleError(
    "session_configured_not_first_event",
    `SessionConfiguredNotFirstEvent: thread ${threadId} began with another event`,
  );
}

/** The store keeps the fields in an order of its own. */
const sameSettings = (stored: ThreadSettings, settings: ThreadSettings): boolean =>
  Object.entries(settings).every(
    ([name, value]) => JSON.stringify(value) === JSON.stringify(stored[name as keyof ThreadSettings]),
  );

/** Returns the position of the thread's last entry. */
async function commit({ store }: Manager, record: ThreadRecord, { history, inbox }: SpawnRequest): Promise<number> {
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
