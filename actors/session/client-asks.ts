// A session's requests to its clients. The main thread finds the clients, and lets only one answer through.
import type { PendingRequest, StoredRequest } from "../../src/protocol/pending.ts";
import type { ClientAnswer } from "./contract.ts";
import type { Journal } from "./journal.ts";
import { StoredRequests } from "./stored-requests.ts";

export class ClientAsks {
  /** Keys that the user accepted for the whole session. */
  readonly accepted = new Set<string>();
  readonly stored: StoredRequests;
  readonly #journal: Journal;
  readonly #waiting = new Map<number, (answer: ClientAnswer) => void>();
  #next = 0;
  #approvals = 0;

  constructor(journal: Journal, stored: readonly StoredRequest[]) {
    this.stored = new StoredRequests(journal, stored);
    this.#journal = journal;
  }

  /** An abort withdraws the request, and reads as an error from the client. */
  ask(method: string, params: object, signal: AbortSignal, pending?: PendingRequest): Promise<ClientAnswer> {
    const ask = this.#next++;
    return new Promise((resolve) => {
      const settle = (answer: ClientAnswer): void => {
        signal.removeEventListener("abort", withdraw);
        this.#waiting.delete(ask);
        this.#journal.emit({ type: "requestClosed", ask });
        resolve(answer);
      };
      const withdraw = (): void => settle({ error: "The turn was interrupted." });
      signal.addEventListener("abort", withdraw);
      this.#waiting.set(ask, settle);
      this.#journal.emit({ type: "requestOpened", ask, method, params, pending });
    });
  }

  /** As `ask`, with the thread's status showing that it waits on the user. */
  async askApproval(request: PendingRequest, signal: AbortSignal): Promise<ClientAnswer> {
    const { turnId, method, params } = request;
    const show = (...activeFlags: "waitingOnApproval"[]): void =>
      this.#journal.emit({ type: "status", status: { type: "active", activeFlags }, turnId });
    if (this.#approvals++ === 0) show("waitingOnApproval");
    const answer = await this.ask(method, params, signal, request);
    if (--this.#approvals === 0 && !signal.aborted) show();
    return answer;
  }

  answer(ask: number, answer: ClientAnswer): void {
    this.#waiting.get(ask)?.(answer);
  }
}
