// The connected clients: who hears broadcasts, and what must be undone when one leaves.
import { notificationLine } from "../../src/protocol/wire.ts";
import type { Client, Watchable } from "./client.ts";
import type { OpenRequests } from "./open-requests.ts";

export class Clients {
  readonly requests: OpenRequests;
  readonly #hearingBroadcasts = new Set<Client>();
  /** An index of the threads' own lists of watchers, which they keep up to date. */
  readonly #watched = new Map<Client, Set<Watchable>>();

  constructor(requests: OpenRequests) {
    this.requests = requests;
  }

  join(client: Client): void {
    this.#hearingBroadcasts.add(client);
  }

  leave(client: Client): void {
    this.#hearingBroadcasts.delete(client);
    for (const thread of this.#watched.get(client) ?? []) thread.unwatch(client);
    this.requests.forget(client);
  }

  broadcast(method: string, params: object): void {
    const line = notificationLine(method, params);
    for (const client of this.#hearingBroadcasts) client.send(method, line);
  }

  noteWatch(client: Client, thread: Watchable): void {
    this.#watched.getOrInsertComputed(client, () => new Set()).add(thread);
  }

  noteUnwatch(client: Client, thread: Watchable): void {
    const threads = this.#watched.get(client);
    if (threads?.delete(thread) && threads.size === 0) this.#watched.delete(client);
  }
}
