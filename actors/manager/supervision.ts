// What the manager does when a session ends, whether it was asked to or not.
import { finalAnswer } from "../../src/model/conversation/mail.ts";
import type { HeddleError } from "../../src/protocol/errors.ts";
import { type Turn, turnError, turnOf, wordsOf } from "../../src/protocol/items.ts";
import { logError } from "../../src/support/log.ts";
import type { LiveThread } from "./live-thread.ts";
import type { Manager } from "./manager.ts";
import type { SessionLink } from "./session-link.ts";

/** A stored thread that somebody watches stays loaded without its session, and gets a new one at its next use. */
export function superviseEnd(link: SessionLink): void {
  const { manager, thread, failure } = link;
  if (!failure) return;
  manager.inBackground(thread.id, async () => {
    await retire(link);
    if (thread.session || manager.get(thread.id) !== thread) return;
    if (thread.record.ephemeral)
      await manager.unload(thread, { closes: true, because: `it was ephemeral, and was lost. ${failure.message}` });
    else if (thread.subscribers.size === 0) await manager.unload(thread, { closes: true });
  });
}

export function unloadUnused(manager: Manager, thread: LiveThread, why: "idle" | "memory"): void {
  manager.inBackground(thread.id, async () => {
    if (manager.get(thread.id) !== thread || (why === "idle" && thread.subscribers.size > 0)) return;
    if (!thread.record.ephemeral) return void (await manager.unload(thread, { closes: true, onlyIfIdle: true }));
    // An ephemeral tree goes with its root, and only when none of it is at work.
    if (manager.agents.trees.ofLoaded(thread)?.hasRunningBelow(thread.id))
      return thread.session?.commands.cast("setWatched", why === "memory");
    const because =
      why === "idle"
        ? "it was ephemeral, and was dropped when it had been idle with no subscriber for thread_unload_delay_secs"
        : "it was ephemeral, and was dropped as the least recently used when such threads filled heddle.ephemeral_memory_mb";
    await manager.unload(thread, { closes: true, onlyIfIdle: true, because });
  });
}

/** Settles the affairs of a session that has ended. It runs in the thread's queue, and does nothing a second time. */
export async function retire(link: SessionLink): Promise<void> {
  const { manager, thread, lease, failure } = link;
  if (thread.session !== link) return;
  thread.session = null;
  manager.agents.noteSessionEnd(thread);
  if (failure) await failOpenTurn(link, failure);
  // A lease that cannot be given back now lapses when this process ends.
  else if (lease)
    await manager.store.release(lease).catch((error: unknown) => logError(`Releasing thread ${thread.id}`, error));
}

async function failOpenTurn({ manager, thread, lease }: SessionLink, failure: HeddleError): Promise<void> {
  const error = turnError(failure.message, "internalServerError");
  const status = { errored: error.message };
  const lastWord = finalAnswer(thread.record, status);
  const { openTurnId } = thread;
  let stored: Turn | null = null;
  try {
    stored = lease && (await manager.store.abandon(lease, error, lastWord));
    // The session may have committed mail, its last word included, that it did not live to announce.
    if (lease && manager.agents.trees.ofLoaded(thread)) manager.agents.post.redeliver(thread.record.sessionId);
  } catch (cause) {
    logError(`Closing the open turn of thread ${thread.id}`, cause);
  }
  if (openTurnId === null) return;
  if (lastWord && !stored) manager.agents.post.deliver(thread, lastWord, { unsaved: true });
  const atMs = Date.now();
  const turn = stored?.id === openTurnId ? stored : turnOf(openTurnId, atMs, { status: "failed", error, atMs });
  const items = turn.items.filter(({ type }) => type === "agentMessage" && turn.status === "completed");
  const [answer] = items;
  thread.openTurnId = null;
  manager.agents.noteStatus(
    thread,
    turn.status === "completed" ? { completed: answer ? wordsOf(answer) : null } : status,
  );
  manager.setStatus(thread, { type: turn.error ? "systemError" : "idle" });
  if (turn.error) manager.clients.notify(thread, "error", { turnId: turn.id, error: turn.error, willRetry: false });
  manager.clients.notify(thread, "turn/completed", { turn: { ...turn, items } });
}
