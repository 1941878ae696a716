// The server's requests to its clients: approvals, and calls of the clients' own tools.
import type { Decision, PendingRequest } from "../../src/protocol/pending.ts";
import { type RequestId, requestLine } from "../../src/protocol/wire.ts";
import type { Store } from "../../src/store/store.ts";
import { logIfBug } from "../../src/support/log.ts";
import type { ClientAnswer } from "../session/contract.ts";
import type { Client, Watchable } from "./client.ts";

interface OpenRequest {
  thread: Watchable;
  method: string;
  line: string;
  /** Only an approval has one. */
  pending: PendingRequest | undefined;
  /** The clients that have been asked, and could still answer. */
  asked: Set<Client>;
  /** The latest error that a client answered with. */
  refusal?: ClientAnswer;
  /** Null once it has been answered. */
  settle: ((answer: ClientAnswer) => void) | null;
}

/** Sent in place of the method's name, since a client's opt-outs name notifications and must not match a request. */
export const ANY_REQUEST = "";

/** How soon a decision that another process has stored is acted on. */
const POLL_MS = 500;

const mayAsk = (client: Client, method: string): boolean => !client.passive && !client.declines?.(method);

export class OpenRequests {
  readonly #requests = new Map<RequestId, OpenRequest>();
  readonly #approvals = new Map<string, OpenRequest>();
  readonly #store: Pick<Store, "decidedRequests">;
  #nextId = 0;
  #poll: NodeJS.Timeout | undefined;

  constructor(store: Pick<Store, "decidedRequests">) {
    this.#store = store;
  }

  /** Asks the thread's whole audience. If there is none, the request waits for a client to attach. */
  ask(
    thread: Watchable,
    method: string,
    params: object,
    settle: (answer: ClientAnswer) => void,
    pending?: PendingRequest,
  ): RequestId {
    const id = this.#nextId++;
    const line = requestLine(id, method, params);
    const asked = new Set([...thread.audience()].filter((client) => mayAsk(client, method)));
    const request = { thread, method, line, asked, settle, pending };
    this.#requests.set(id, request);
    if (pending) this.#approvals.set(pending.id, request);
    this.#pollWhileWaiting();
    for (const client of asked) client.send(ANY_REQUEST, line);
    return id;
  }

  /** Puts the open requests to a client that has just attached. */
  askAgain(client: Client): void {
    for (const { thread, method, line, asked, settle } of this.#requests.values()) {
      if (!settle || asked.has(client) || !mayAsk(client, method) || !thread.audience().has(client)) continue;
      asked.add(client);
      client.send(ANY_REQUEST, line);
    }
  }

  /** The first result settles a request. An error does so only when nobody else could still answer. */
  answer(client: Client, id: RequestId, answer: ClientAnswer): void {
    const request = this.#requests.get(id);
    if (!request?.asked.delete(client)) return;
    if ("error" in answer) request.refusal = answer;
    if (!("error" in answer) || request.asked.size === 0) this.#settle(request, answer);
  }

  pending(): PendingRequest[] {
    return [...this.#approvals.values()].flatMap(({ pending, settle }) => (settle && pending) || []);
  }

  /** Answers an approval by its stored id. False if none of this process's sessions waits for it. */
  decide(pendingId: string, decision: Decision): boolean {
    const request = this.#approvals.get(pendingId);
    if (!request?.settle) return false;
    this.#settle(request, { result: { decision } });
    return true;
  }

  /** Stops waiting for a client that has left. If all the others have refused, their refusal stands. */
  forget(client: Client): void {
    for (const request of this.#requests.values()) {
      if (request.asked.delete(client) && request.asked.size === 0 && request.refusal)
        this.#settle(request, request.refusal);
    }
  }

  withdraw(id: RequestId): void {
    const request = this.#requests.get(id);
    this.#requests.delete(id);
    if (request?.pending) this.#approvals.delete(request.pending.id);
    if (request && request.method !== "item/tool/call")
      request.thread.notify("serverRequest/resolved", { requestId: id });
  }

  #pollWhileWaiting(): void {
    if (this.#poll || this.#approvals.size === 0) return;
    this.#poll = setTimeout(async () => {
      const decided = this.#approvals.size > 0 ? await this.#store.decidedRequests().catch(logIfBug) : [];
      for (const { id, decision } of decided ?? []) this.decide(id, decision);
      this.#poll = undefined;
      this.#pollWhileWaiting();
    }, POLL_MS).unref();
  }

  #settle(request: OpenRequest, answer: ClientAnswer): void {
    request.settle?.(answer);
    request.settle = null;
  }
}
