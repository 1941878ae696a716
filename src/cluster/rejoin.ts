// A client's link broke, and it has found the tree again, here. It watches what it watched, and hears how turns ended.
import { ensureLoaded } from "../../actors/agents/post.ts";
import type { Connection } from "../../actors/connection.ts";
import { NOT_LOADED } from "../../actors/manager/live-thread.ts";
import type { Manager } from "../../actors/manager/manager.ts";
import { HeddleError } from "../protocol/errors.ts";
import { type Turn, turnError, turnOf } from "../protocol/items.ts";
import type { Interest } from "./pipe.ts";

/** The turn as `turn/completed` shows it. */
export async function storedTurn({ store }: Manager, threadId: string, turnId: string): Promise<Turn> {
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
  manager: Manager,
  connection: Connection,
  { watching, openTurns }: Interest,
): Promise<void> {
  if (watching.length === 0) return;
  const refusals = new Map<string, string>();
  for (const threadId of watching) {
    await manager.queue
      .run(threadId, () => ensureLoaded(manager, threadId))
      .catch((error: unknown) => {
        const { code, message } = HeddleError.from(error);
        if (code === "store_failed" || code === "shutting_down") throw error;
        refusals.set(threadId, message);
      });
  }
  if (!manager.clients.isConnected(connection)) return;

  // In one step, so that the end of each turn is either still to come or told here.
  for (const thread of watching.flatMap((id) => manager.get(id) ?? [])) manager.clients.subscribe(connection, thread);
  const ended = Object.entries(openTurns).filter(([turnId, threadId]) => manager.get(threadId)?.openTurnId !== turnId);

  for (const threadId of new Set(Object.values(openTurns))) {
    const message = "The link to this thread's node broke, so some events may be missing. Read the thread again.";
    connection.notify("warning", { threadId, message });
  }
  manager.clients.askAgain(connection);
  for (const [turnId, threadId] of ended) {
    const turn = await storedTurn(manager, threadId, turnId);
    if (turn.status !== "inProgress") connection.notify("turn/completed", { threadId, turn });
  }
  for (const [threadId, why] of refusals) {
    connection.notify("warning", { threadId, message: `The thread could not be loaded on another node: ${why}` });
    connection.notify("thread/status/changed", { threadId, status: NOT_LOADED });
    connection.notify("thread/closed", { threadId });
  }
}
