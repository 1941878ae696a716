// Threads and their turns as a reply shows them, whether they are loaded, stored or both.
import type { LoadedThread } from "../../actors/thread/contract.ts";
import { invalidRequest, noRolloutFound, threadNotLoaded } from "../protocol/errors.ts";
import type { Turn } from "../protocol/items.ts";
import type { Page } from "../protocol/paging.ts";
import { NOT_LOADED, type Thread, type ThreadRecord, type ThreadSummary, threadView } from "../protocol/thread.ts";
import type { TurnsQuery } from "../store/store.ts";
import type { Context, Services } from "./method.ts";

type Sources = Pick<Services, "home" | "store" | "threads">;

export const viewOf = ({ home, threads }: Sources, thread: ThreadSummary, turns?: Turn[]): Thread =>
  threadView(home, thread, threads.get(thread.id)?.status ?? NOT_LOADED, turns);

/** The same for a listing, whose threads any node may have loaded. */
export async function viewsOf({ home, nodes }: Services, threads: ThreadSummary[]): Promise<Thread[]> {
  const statuses = new Map(threads.length ? await nodes.statuses(threads.map(({ id }) => id)) : []);
  return threads.map((thread) => threadView(home, thread, statuses.get(thread.id) ?? NOT_LOADED));
}

/** The thread as it stands now, without loading it. */
export async function currentRecord(
  { store, threads }: Sources,
  threadId: string,
  missing = threadNotLoaded,
): Promise<ThreadRecord> {
  const live = threads.get(threadId);
  const record = live?.record.ephemeral
    ? { ...live.record, settings: live.config.settings }
    : await store.read(threadId);
  if (!record) throw threads.explain(threadId, missing(threadId));
  return record;
}

export function refuseEphemeral({ threads }: Sources, threadId: string, what: string): void {
  if (threads.get(threadId)?.record.ephemeral)
    throw invalidRequest(`thread ${threadId} is ephemeral, so it does not support ${what}`);
}

/** The record of a thread that must be in the store for what is asked of it. */
export function storedRecord(
  sources: Sources,
  threadId: string,
  what: string,
  missing = noRolloutFound,
): Promise<ThreadRecord> {
  refuseEphemeral(sources, threadId, what);
  return currentRecord(sources, threadId, missing);
}

export const asInterruptedIfOpen = (turn: Turn): Turn =>
  turn.status === "inProgress" ? { ...turn, status: "interrupted" } : turn;

export async function turnsPage({ store, threads }: Sources, threadId: string, query: TurnsQuery): Promise<Page<Turn>> {
  const page = await store.turns(threadId, query);
  if (threads.get(threadId)?.session) return page;
  // With no session, a turn that the store holds as open was cut short by a crash.
  return { ...page, data: page.data.map(asInterruptedIfOpen) };
}

export async function allTurns(context: Context, thread: ThreadSummary, upTo?: number): Promise<Turn[]> {
  if (thread.historyMode === "paginated") {
    context.connection.notify("deprecationNotice", {
      summary: "Reading all of a paginated thread's turns at once is deprecated.",
      details: "Leave them out, and page with thread/turns/list and thread/items/list.",
    });
  }
  const turns: Turn[] = [];
  let cursor: string | null = null;
  do {
    const page: Page<Turn> = await turnsPage(context, thread.id, {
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
export function attach({ clients, connection, afterReply }: Context, thread: LoadedThread): void {
  // The client may have left while its request ran.
  if (connection.isOpen) thread.watch(connection);
  afterReply(() => clients.requests.askAgain(connection));
}
