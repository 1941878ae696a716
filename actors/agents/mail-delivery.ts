// Carries committed mail to live sessions. Mail for an agent that is not loaded waits in the store.
import { messageOf } from "../../src/protocol/errors.ts";
import type { Mail } from "../../src/protocol/log.ts";
import { spawnOriginOf } from "../../src/protocol/thread.ts";
import { type AddressedMail, FIRST_EPOCH } from "../../src/store/store.ts";
import type { Span } from "../../src/tracing/span.ts";
import type { LoadedThread, ThreadAccess } from "../thread/contract.ts";
import type { DeliveryOptions } from "../thread/services.ts";
import type { AgentServices } from "./services.ts";
import type { Trees } from "./trees.ts";

export class MailDelivery {
  readonly #services: Pick<AgentServices, "store" | "threads">;
  readonly #trees: Trees;

  constructor(services: Pick<AgentServices, "store" | "threads">, trees: Trees) {
    this.#services = services;
    this.#trees = trees;
  }

  deliver(sender: LoadedThread, { to, mail }: AddressedMail, { completesTask, unsaved }: DeliveryOptions): void {
    const tree = this.#trees.ofLoaded(sender);
    const recipient = tree?.nodes.get(to);
    if (recipient?.edge === "Closed") return;
    if (recipient && mail.wakes) tree?.setStatus(recipient, "running");
    const cause = sender.session?.spans?.turn;
    this.#services.threads.enqueueInBackground(to, async (target) => {
      await this.#handOver(target, mail, unsaved, cause).catch((error: unknown) => {
        if (recipient) tree?.setStatus(recipient, { errored: messageOf(error) });
        throw error;
      });
      const path = spawnOriginOf(sender.record.source)?.agent_path;
      if (completesTask && path)
        target.loaded?.session?.commands.cast("noteActivity", "completed", { threadId: sender.id, path });
    });
  }

  /** Offers a tree's stored mail again. A session ignores what it has already been given. */
  redeliver(rootId: string): void {
    const { store, threads } = this.#services;
    threads.enqueueInBackground(rootId, async () => {
      for (const recipientId of new Set((await store.mail(rootId)).map(({ to }) => to))) {
        // The mail is read again in the recipient's mailbox, where no new session can start and take it meanwhile.
        threads.enqueueInBackground(recipientId, async (target) => {
          for (const { to, mail } of await store.mail(rootId))
            if (to === recipientId && target.loaded?.session) await this.#handOver(target, mail);
        });
      }
    });
  }

  async #handOver(target: ThreadAccess, mail: Mail, unsaved = false, cause?: Span): Promise<void> {
    const thread = mail.wakes ? await target.resume() : target.loaded;
    if (!thread?.session) return;
    // An earlier session of the thread may have found the mail in the store, and delivered it.
    const hadEarlierSession = (thread.session.lease?.epoch ?? FIRST_EPOCH) > FIRST_EPOCH;
    if (!hadEarlierSession || unsaved || (await this.#services.store.isUndelivered(thread.id, mail.id)))
      thread.receive(mail, cause);
    else if (mail.wakes && !thread.openTurnId) this.#trees.ofLoaded(thread)?.markStopped(thread.id);
  }
}
