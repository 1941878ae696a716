// What is put right when a session is lost, since it can no longer do so itself.
import { finalAnswer } from "../../src/model/conversation/mail.ts";
import type { HeddleError } from "../../src/protocol/errors.ts";
import { type Turn, turnError, turnOf, wordsOf } from "../../src/protocol/items.ts";
import type { Lease } from "../../src/store/store.ts";
import { logError } from "../../src/support/log.ts";
import type { LoadedThread } from "./contract.ts";
import type { ThreadServices } from "./services.ts";

/**
 * Shuts the session out of the store, fails its open turn and tells its parent. Returns that turn as `turn/completed`
 * shows it, or null if clients knew of none. The turn may have completed, if the session committed its end in time.
 */
export async function closeLostTurn(
  { store, agents }: Pick<ThreadServices, "store" | "agents">,
  thread: LoadedThread,
  lease: Lease | null,
  failure: HeddleError,
): Promise<Turn | null> {
  const { openTurnId } = thread;
  const error = turnError(failure.message, "internalServerError");
  const errored = { errored: error.message };
  const toParent = finalAnswer(thread.record, errored);
  let stored: Turn | null = null;
  try {
    stored = lease && (await store.abandon(lease, error, toParent));
    // The session may have committed mail that it did not live to announce.
    if (lease) agents.redeliver(thread);
  } catch (cause) {
    logError(`Closing the open turn of thread ${thread.id}`, cause);
  }
  if (openTurnId === null) return null;
  if (toParent && !stored) agents.deliver(thread, toParent, { unsaved: true });
  const atMs = Date.now();
  const turn = stored?.id === openTurnId ? stored : turnOf(openTurnId, atMs, { status: "failed", error, atMs });
  const completed = turn.status === "completed";
  const items = turn.items.filter(({ type }) => completed && type === "agentMessage");
  agents.noteStatus(thread, completed ? { completed: items[0] ? wordsOf(items[0]) : null } : errored);
  return { ...turn, items };
}
