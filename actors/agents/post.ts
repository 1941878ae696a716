// Carries committed mail to live sessions. Mail for an agent that is not loaded waits in the store.

import { messageOf } from "../../src/protocol/errors.ts";
import { spawnOriginOf } from "../../src/protocol/thread.ts";
import { FIRST_EPOCH, type Letter } from "../../src/store/store.ts";
import type { Span } from "../../src/tracing/span.ts";
import type { LiveThread } from "../manager/live-thread.ts";
import { resumeThread } from "../manager/loading.ts";
import type { Manager } from "../manager/manager.ts";
import type { SessionLink } from "../manager/session-link.ts";

/** An agent's session, loaded on demand with its stored settings. Call it in the agent's queue. */
export const ensureLoaded = async (manager: Manager, threadId: string): Promise<SessionLink> =>
  manager.sessionOf(await resumeThread(manager, threadId, (stored) => manager.configs.resolve({}, stored)));

interface Terms {
  completesTask?: boolean;
  /** The store could not take the letter, so this is the only copy. */
  unsaved?: boolean;
}

export class Post {
  readonly #manager: Manager;

  constructor(manager: Manager) {
    this.#manager = manager;
  }

  deliver(sender: LiveThread, letter: Letter, { completesTask, unsaved }: Terms): void {
    const manager = this.#manager;
    const tree = manager.agents.trees.ofLoaded(sender);
    const recipient = tree?.nodes.get(letter.to);
    if (recipient?.edge === "Closed") return;
    if (recipient && letter.mail.wakes) tree?.setStatus(recipient, "running");
    const cause = sender.session?.spans?.turn;
    manager.inBackground(letter.to, async () => {
      const session = await this.#hand(letter, unsaved, cause).catch((error: unknown) => {
        if (recipient) tree?.setStatus(recipient, { errored: messageOf(error) });
        throw error;
      });
      const path = spawnOriginOf(sender.record.source)?.agent_path;
      if (completesTask && path) session?.commands.cast("noteActivity", "completed", { threadId: sender.id, path });
    });
  }

  /** Offers a tree's stored mail again. A session ignores what it has already been given. */
  redeliver(rootId: string): void {
    const manager = this.#manager;
    const handOver = (to: string): void =>
      // Read again in the recipient's queue, where its session cannot change.
      manager.inBackground(to, async () => {
        for (const letter of await manager.store.mail(rootId))
          if (letter.to === to && manager.get(to)?.session) await this.#hand(letter);
      });
    manager.inBackground(rootId, async () =>
      new Set((await manager.store.mail(rootId)).map(({ to }) => to)).forEach(handOver),
    );
  }

  async #hand({ to, mail }: Letter, unsaved = false, cause?: Span): Promise<SessionLink | null> {
    const session = mail.wakes ? await ensureLoaded(this.#manager, to) : (this.#manager.get(to)?.session ?? null);
    if (!session) return null;
    await session.registered;
    // An earlier session of the thread may have found the mail in the store, and delivered it.
    const hadEarlierSession = session.lease !== null && session.lease.epoch > FIRST_EPOCH;
    if (hadEarlierSession && !unsaved && !(await this.#manager.store.isUndelivered(to, mail.id))) {
      if (mail.wakes && !session.thread.openTurnId) this.#manager.agents.noteNothingToDo(session.thread);
      return session;
    }
    if (mail.wakes) session.thread.cause = cause;
    session.commands.cast("receive", mail);
    return session;
  }
}
