// The server's requests to its clients: approvals, and calls of the clients' own tools.
import { type RequestId, requestLine } from "../../src/protocol/wire.ts";
import type { ClientAnswer } from "../session/contract.ts";
import type { Client, Watchable } from "./client.ts";

interface OpenRequest {
  thread: Watchable;
  method: string;
  line: string;
  /** The clients that have been asked, and could still answer. */
  asked: Set<Client>;
  /** The latest error that a client answered with. */
  refusal?: ClientAnswer;
  /** Null once it has been answered. */
  settle: ((answer: ClientAnswer) => void) | null;
}

/** Sent in place of the method's name, since a client's opt-outs name notifications and must not match a request. */
export const ANY_REQUEST = "";

const mayAsk = (client: Client, method: string): boolean => !client.passive && !client.declines?.(method);

export class OpenRequests {
  readonly #requests = new Map<RequestId, OpenRequest>();
  #nextId = 0;

  /** Asks the thread's whole audience. If there is none, the request waits for a client to attach. */
  ask(thread: Watchable, method: string, params: object, settle: (answer: ClientAnswer) => void): RequestId {
    const id = this.#nextId++;
    const line = requestLine(id, method, params);
    const asked = new Set([...thread.audience()].filter((client) => mayAsk(client, method)));
    this.#requests.set(id, { thread, method, line, asked, settle });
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
    if (request && request.method !== "item/tool/call")
      request.thread.notify("serverRequest/resolved", { requestId: id });
  }

  #settle(request: OpenRequest, answer: ClientAnswer): void {
    request.settle?.(answer);
    request.settle = null;
  }
}
