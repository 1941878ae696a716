// A session's requests to its clients. The main thread finds the clients, and lets only one answer through.
import type { ClientAnswer } from "./contract.ts";
import type { Journal } from "./journal.ts";

export class ClientAsks {
  /** Keys that the user accepted for the whole session. */
  readonly accepted = new Set<string>();
  readonly #journal: Journal;
  readonly #waiting = new Map<number, (answer: ClientAnswer) => void>();
  #next = 0;
  #approvals = 0;

  constructor(journal: Journal) {
    this.#journal = journal;
  }

  /** An abort withdraws the request, and reads as an error from the client. */
  ask(method: string, params: object, signal: AbortSignal): Promise<ClientAnswer> {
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
      this.#journal.emit({ type: "requestOpened", ask, method, params });
    });
  }

  /** As `ask`, with the thread's status showing that it waits on the user. */
  async askApproval(turnId: string, method: string, params: object, signal: AbortSignal): Promise<ClientAnswer> {
    const show = (...activeFlags: "waitingOnApproval"[]): void =>
      this.#journal.emit({ type: "status", status: { type: "active", activeFlags }, turnId });
    if (this.#approvals++ === 0) show("waitingOnApproval");
    const answer = await this.ask(method, params, signal);
    if (--this.#approvals === 0 && !signal.aborted) show();
    return answer;
  }

  answer(ask: number, answer: ClientAnswer): void {
    this.#waiting.get(ask)?.(answer);
  }
}
