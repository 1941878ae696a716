// A client's link broke, and it has found the tree again, here. It watches what it watched, and hears how turns ended.

import type { Connection } from "../../actors/clients/connection.ts";
import { HeddleError } from "../protocol/errors.ts";
import { type Turn, turnError, turnOf } from "../protocol/items.ts";
import { NOT_LOADED } from "../protocol/thread.ts";
import type { Services } from "../server/method.ts";
import type { Store } from "../store/store.ts";
import type { Subscriptions } from "./pipe.ts";

/** The turn as `turn/completed` shows it. */
export async function storedTurn(store: Store, threadId: string, turnId: string): Promise<Turn> {
  const isStored = (await store.read(threadId)) !== null;
  for (let cursor: string | null | undefined; isStored && cursor !== null; ) {
    const page = await store.turns(threadId, { cursor, limit: 5 });
    const turn = page.data.find(({ id }) => id === turnId);
    const answer = turn?.items.filter(({ type }) => type === "agentMessage" && turn.status === "completed") ?? [];
    if (turn) return { ...turn, items: answer };
    cursor = page.nextCursor;
  }
  const error = turnError("The link to this thread's node broke, and the turn is not stored.", "internalServerError");
  return turnOf(turnId, Date.now(), { status: "failed", error, atMs: Date.now() });
}

export async function rejoin(
  { store, threads, clients }: Pick<Services, "store" | "threads" | "clients">,
  connection: Connection,
  { watching, openTurns }: Subscriptions,
): Promise<void> {
  if (watching.length === 0) return;
  const refusals = new Map<string, string>();
  for (const threadId of watching) {
    try {
      await threads.enqueue(threadId, (target) => target.resume());
    } catch (error) {
      // After these, and after a bug, the link is dropped and the client tries again.
      if (!(error instanceof HeddleError) || error.code === "store_failed" || error.code === "shutting_down")
        throw error;
      refusals.set(threadId, error.message);
    }
  }
  if (!connection.isOpen) return;

  // No await comes between these two lines, so each turn's end is either heard live or listed in `ended`.
  for (const id of watching) threads.get(id)?.watch(connection);
  const ended = Object.entries(openTurns).filter(([turnId, threadId]) => threads.get(threadId)?.openTurnId !== turnId);

  for (const threadId of new Set(Object.values(openTurns))) {
    const message = "The link to this thread's node broke, so some events may be missing. Read the thread again.";
    connection.notify("warning", { threadId, message });
  }
  if (connection.info?.experimentalApi)
    for (const threadId of watching) connection.notify("heddle/tree/rejoined", { threadId });
  clients.requests.askAgain(connection);
  for (const [turnId, threadId] of ended) {
    const turn = await storedTurn(store, threadId, turnId);
    if (turn.status !== "inProgress") connection.notify("turn/completed", { threadId, turn });
  }
  for (const [threadId, why] of refusals) {
    connection.notify("warning", { threadId, message: `The thread could not be loaded on another node: ${why}` });
    connection.notify("thread/status/changed", { threadId, status: NOT_LOADED });
    connection.notify("thread/closed", { threadId });
  }
}
