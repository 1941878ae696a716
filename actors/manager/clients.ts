// Who hears what: the connected clients, their subscriptions, and the server's open requests to them.
import { notificationLine, type RequestId, requestLine } from "../../src/protocol/wire.ts";
import type { ClientAnswer } from "../session/contract.ts";
import type { LiveThread } from "./live-thread.ts";

export interface Client {
  /** Whole lines, all of one method. */
  send(method: string, lines: string): void;
  /** Pending while the client is behind. */
  drained(): Promise<void> | undefined;
  /** Whether it leaves this kind of request to others. */
  declines?(method: string): boolean;
}

interface OpenRequest {
  thread: LiveThread;
  method: string;
  line: string;
  /** Those that have been asked, and have not answered with an error. */
  asked: Set<Client>;
  /** Null once it has been answered. */
  settle: ((answer: ClientAnswer) => void) | null;
}

/** Requests are never filtered by a client's opt-outs, which name notifications. */
const REQUEST = "";

export class Clients {
  readonly #connected = new Set<Client>();
  readonly #hearingBroadcasts = new Set<Client>();
  readonly #subscriptions = new Map<Client, Set<LiveThread>>();
  readonly #requests = new Map<RequestId, OpenRequest>();
  readonly #threads: ReadonlyMap<string, LiveThread>;
  #nextRequestId = 0;

  constructor(threads: ReadonlyMap<string, LiveThread>) {
    this.#threads = threads;
  }

  join(client: Client, hearsBroadcasts = true): void {
    this.#connected.add(client);
    if (hearsBroadcasts) this.#hearingBroadcasts.add(client);
  }

  leave(client: Client): void {
    this.#connected.delete(client);
    this.#hearingBroadcasts.delete(client);
    for (const thread of this.#subscriptions.get(client) ?? []) this.unsubscribe(client, thread);
    for (const { asked } of this.#requests.values()) asked.delete(client);
  }

  isConnected(client: Client): boolean {
    return this.#connected.has(client);
  }

  subscribe(client: Client, thread: LiveThread): void {
    if (thread.subscribers.size === 0) thread.session?.setWatched(true);
    thread.subscribers.add(client);
    this.#subscriptions.set(client, (this.#subscriptions.get(client) ?? new Set()).add(thread));
  }

  unsubscribe(client: Client, thread: LiveThread): boolean {
    const threads = this.#subscriptions.get(client);
    if (!threads?.delete(thread)) return false;
    if (threads.size === 0) this.#subscriptions.delete(client);
    thread.subscribers.delete(client);
    if (thread.subscribers.size === 0) thread.session?.setWatched(false);
    return true;
  }

  /** Whoever watches a thread also hears its descendants. */
  audienceOf(thread: LiveThread): ReadonlySet<Client> {
    const { ancestorIds } = thread.options.placement;
    if (ancestorIds.length === 0) return thread.subscribers;
    return new Set([
      ...thread.subscribers,
      ...ancestorIds.flatMap((id) => [...(this.#threads.get(id)?.subscribers ?? [])]),
    ]);
  }

  notify(thread: LiveThread, method: string, params: object): void {
    const line = notificationLine(method, { threadId: thread.id, ...params });
    for (const client of this.audienceOf(thread)) client.send(method, line);
  }

  broadcast(method: string, params: object): void {
    const line = notificationLine(method, params);
    for (const client of this.#hearingBroadcasts) client.send(method, line);
  }

  /** Asks everyone who watches the thread. With nobody watching, the request waits for somebody. */
  ask(thread: LiveThread, method: string, params: object, settle: (answer: ClientAnswer) => void): RequestId {
    const id = this.#nextRequestId++;
    const request = {
      thread,
      method,
      line: requestLine(id, method, params),
      asked: new Set([...this.audienceOf(thread)].filter((client) => !client.declines?.(method))),
      settle,
    };
    this.#requests.set(id, request);
    for (const client of request.asked) client.send(REQUEST, request.line);
    return id;
  }

  /** Puts the open requests to a client that has just attached. */
  askAgain(client: Client): void {
    for (const { thread, method, line, asked, settle } of this.#requests.values()) {
      if (!settle || asked.has(client) || client.declines?.(method) || !this.audienceOf(thread).has(client)) continue;
      asked.add(client);
      client.send(REQUEST, line);
    }
  }

  /** The first result settles a request. An error does so only when nobody else could still answer. */
  answer(client: Client, id: RequestId, answer: ClientAnswer): void {
    const request = this.#requests.get(id);
    if (!request?.asked.delete(client) || ("error" in answer && request.asked.size > 0)) return;
    request.settle?.(answer);
    request.settle = null;
  }

  withdraw(id: RequestId): void {
    const request = this.#requests.get(id);
    this.#requests.delete(id);
    if (request && request.method !== "item/tool/call")
      this.notify(request.thread, "serverRequest/resolved", { requestId: id });
  }
}
