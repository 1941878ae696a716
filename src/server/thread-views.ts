// Threads and their turns as a reply shows them, whether they are loaded, stored or both.
import { type LiveThread, NOT_LOADED } from "../../actors/manager/live-thread.ts";
import type { Manager } from "../../actors/manager/manager.ts";
import { invalidRequest, noRolloutFound, threadNotLoaded } from "../protocol/errors.ts";
import type { Turn } from "../protocol/items.ts";
import type { Page } from "../protocol/paging.ts";
import { type Thread, type ThreadRecord, type ThreadSummary, threadView } from "../protocol/thread.ts";
import type { TurnsQuery } from "../store/store.ts";
import type { Context } from "./method.ts";

export const viewOf = (manager: Manager, thread: ThreadSummary, turns?: Turn[]): Thread =>
  threadView(manager.home, thread, manager.get(thread.id)?.status ?? NOT_LOADED, turns);

/** The thread as it stands now, without loading it. */
export async function currentRecord(
  manager: Manager,
  threadId: string,
  missing = threadNotLoaded,
): Promise<ThreadRecord> {
  const live = manager.get(threadId);
  const record = live?.record.ephemeral
    ? { ...live.record, settings: live.config.settings }
    : await manager.store.read(threadId);
  if (!record) throw manager.explained(threadId, missing(threadId));
  return record;
}

export function refuseEphemeral(manager: Manager, threadId: string, what: string): void {
  if (manager.get(threadId)?.record.ephemeral)
    throw invalidRequest(`thread ${threadId} is ephemeral, so it does not support ${what}`);
}

/** The record of a thread that must be in the store for what is asked of it. */
export function storedRecord(
  manager: Manager,
  threadId: string,
  what: string,
  missing = noRolloutFound,
): Promise<ThreadRecord> {
  refuseEphemeral(manager, threadId, what);
  return currentRecord(manager, threadId, missing);
}

export const asInterruptedIfOpen = (turn: Turn): Turn =>
  turn.status === "inProgress" ? { ...turn, status: "interrupted" } : turn;

export async function turnsPage(manager: Manager, threadId: string, query: TurnsQuery): Promise<Page<Turn>> {
  const page = await manager.store.turns(threadId, query);
  if (manager.get(threadId)?.session) return page;
  // No session is at work, so the store could not record how an open turn ended.
  return { ...page, data: page.data.map(asInterruptedIfOpen) };
}

export async function allTurns(
  { manager, connection }: Context,
  thread: ThreadSummary,
  upTo?: number,
): Promise<Turn[]> {
  if (thread.historyMode === "paginated") {
    connection.notify("deprecationNotice", {
      summary: "Reading all of a paginated thread's turns at once is deprecated.",
      details: "Leave them out, and page with thread/turns/list and thread/items/list.",
    });
  }
  const turns: Turn[] = [];
  let cursor: string | null = null;
  do {
    const page: Page<Turn> = await turnsPage(manager, thread.id, {
      cursor,
      limit: 100,
      sortDirection: "asc",
      itemsView: "full",
      upTo,
    });
    turns.push(...page.data);
    cursor = page.nextCursor;
  } while (cursor);
  return turns;
}

/** Subscribes the caller, and after the reply puts to it the approvals that are still open. */
export function attach({ manager, connection, afterReply }: Context, thread: LiveThread): void {
  manager.clients.subscribe(connection, thread);
  // A client that left while its request ran must not keep the thread loaded.
  if (!manager.clients.isConnected(connection)) manager.clients.unsubscribe(connection, thread);
  afterReply(() => manager.clients.askAgain(connection));
}
