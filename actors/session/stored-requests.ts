// A session's approvals as the store has them, by the call that waits.
import type { PendingRequest, StoredRequest } from "../../src/protocol/pending.ts";
import { uuid } from "../../src/support/uuid.ts";
import type { Journal } from "./journal.ts";

export class StoredRequests {
  readonly #journal: Pick<Journal, "changeRequests">;
  readonly #byCall: Map<string, StoredRequest>;

  constructor(journal: Pick<Journal, "changeRequests">, stored: readonly StoredRequest[]) {
    this.#journal = journal;
    this.#byCall = new Map(stored.map((request) => [request.callId, request]));
  }

  /** A call that asks for the same as before a restart keeps its id, and the decision that was given meanwhile. */
  open(asked: Omit<PendingRequest, "id" | "askedAtMs">): StoredRequest {
    const earlier = this.#byCall.get(asked.callId);
    const same = earlier?.action === asked.action && earlier.method === asked.method ? earlier : undefined;
    if (!same) this.close(asked.callId);
    const { id = uuid(), askedAtMs = Date.now(), decision = null } = same ?? {};
    const request = { ...asked, id, askedAtMs, params: { ...asked.params, pendingId: id } };
    this.#journal.changeRequests({ save: request });
    this.#byCall.set(asked.callId, { ...request, decision });
    return { ...request, decision };
  }

  close(callId: string): void {
    const request = this.#byCall.get(callId);
    if (request && this.#byCall.delete(callId)) this.#journal.changeRequests({ remove: request.id });
  }

  closeAll(): void {
    for (const callId of this.#byCall.keys()) this.close(callId);
  }
}
