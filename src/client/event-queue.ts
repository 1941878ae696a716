import { invalidRequest } from "../protocol/errors.ts";
import { type Deferred, deferred } from "../support/deferred.ts";
import type { HeddleEvent } from "./events.ts";

/** How much unread JSON a run keeps. */
export const MAX_UNREAD_CHARACTERS = 4_000_000;

interface Entry {
  event: HeddleEvent;
  characters: number;
  next: Entry | null;
}

/** A run's unread events. Past its limit it drops the oldest, so a slow or absent reader holds up nothing. */
export class EventQueue {
  #oldest: Entry | null = null;
  #newest: Entry | null = null;
  #characters = 0;
  #dropped = 0;
  #ended = false;
  #hasReader = false;
  #change: Deferred | null = null;

  push(event: HeddleEvent, characters: number): void {
    for (this.#characters += characters; this.#characters > MAX_UNREAD_CHARACTERS && this.#take(); ) this.#dropped++;
    const entry = { event, characters, next: null };
    if (this.#newest) this.#newest.next = entry;
    this.#newest = entry;
    this.#oldest ??= entry;
    this.#change?.resolve();
  }

  /** With `dropUnread`, a queue that has no reader keeps only the count of its events. */
  end(dropUnread = false): void {
    while (dropUnread && !this.#hasReader && this.#take()) this.#dropped++;
    this.#ended = true;
    this.#change?.resolve();
  }

  async *read(): AsyncGenerator<HeddleEvent, void> {
    if (this.#hasReader) throw invalidRequest("A run has one reader at a time. Leave the other loop first.");
    this.#hasReader = true;
    try {
      while (this.#oldest || !this.#ended) {
        const event = this.#takeGap() ?? this.#take();
        if (event) yield event;
        else {
          this.#change = deferred();
          await this.#change.promise;
        }
      }
    } finally {
      this.#hasReader = false;
    }
  }

  #takeGap(): HeddleEvent | undefined {
    const count = this.#dropped;
    this.#dropped = 0;
    return count > 0 ? { method: "heddle/events/dropped", params: { count } } : undefined;
  }

  #take(): HeddleEvent | undefined {
    const entry = this.#oldest;
    if (!entry) return undefined;
    this.#oldest = entry.next;
    if (!entry.next) this.#newest = null;
    this.#characters -= entry.characters;
    return entry.event;
  }
}
