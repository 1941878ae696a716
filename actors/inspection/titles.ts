// The titles of root threads. A loaded thread knows only the title that it was loaded with, so later ones are looked up.

import { jobNameOf } from "../../src/protocol/jobs.ts";
import type { ThreadSummary } from "../../src/protocol/thread.ts";
import { logIfBug } from "../../src/support/log.ts";
import type { Client } from "../clients/client.ts";
import type { LoadedThread } from "../thread/contract.ts";
import type { Inspected } from "./inspected.ts";

const MAX_LENGTH = 120;
const LOOK_UPS_AT_ONCE = 100;

const titleOf = ({ name, source, preview }: ThreadSummary): string =>
  (name ?? jobNameOf(source) ?? preview).slice(0, MAX_LENGTH).toWellFormed();

/** It joins the clients to hear of new names. */
export class Titles implements Client {
  readonly #server: Pick<Inspected, "store" | "threads">;
  readonly #known = new WeakMap<LoadedThread, string>();
  #wanted: LoadedThread[] = [];
  #reading = false;

  constructor(server: Pick<Inspected, "store" | "threads">) {
    this.#server = server;
  }

  /** An unknown title is queued for `lookUp`, so a later call will have it. */
  of(thread: LoadedThread): string | null {
    const known = this.#known.get(thread);
    if (known !== undefined) return known || null;
    const mayHaveOne = !thread.record.ephemeral && (thread.lastTurnId !== null || thread.record.name !== null);
    if (mayHaveOne && this.#wanted.length < LOOK_UPS_AT_ONCE) this.#wanted.push(thread);
    return titleOf(thread.record) || null;
  }

  /** Reads one page of the titles that were asked for. Nobody waits for it, so a stuck store can still be seen. */
  lookUp(): void {
    const threads = this.#wanted;
    this.#wanted = [];
    if (threads.length === 0 || this.#reading) return;
    this.#reading = true;
    void this.#server.store
      .list({ includedThreadIds: threads.map(({ id }) => id), limit: LOOK_UPS_AT_ONCE })
      .then(({ data }) => {
        const titles = new Map(data.map((stored) => [stored.id, titleOf(stored)]));
        for (const thread of threads) {
          const title = titles.get(thread.id);
          // The first message of a turn under way may not be committed yet.
          if (title || !thread.openTurnId) this.#known.set(thread, title ?? "");
        }
      })
      .catch(logIfBug)
      .finally(() => {
        this.#reading = false;
      });
  }

  send(method: string, line: string): void {
    if (method !== "thread/name/updated") return;
    const { threadId, threadName } = JSON.parse(line).params;
    const thread = this.#server.threads.get(threadId);
    if (thread) this.#known.set(thread, titleOf({ ...thread.record, name: threadName }));
  }
}
