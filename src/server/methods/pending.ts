// Approvals that wait for a person, whichever process asked, and whether or not it still runs.
import * as z from "zod";
import { invalidRequest } from "../../protocol/errors.ts";
import { ApprovalAnswer } from "../../protocol/pending.ts";
import { ThreadId } from "../../protocol/thread.ts";
import { method } from "../method.ts";

export const pendingMethods = {
  "heddle/pending/list": method({
    /** A root's id selects its whole tree. */
    params: z.object({ threadId: ThreadId.nullish() }).nullish(),
    route: "anyNode",
    async handle(params, { store, threads, clients }) {
      const wanted = params?.threadId ?? null;
      const ephemeral = clients.requests.pending().filter(({ threadId }) => {
        const record = threads.get(threadId)?.record;
        return record?.ephemeral && [null, record.id, record.sessionId].includes(wanted);
      });
      return { data: [...(await store.openRequests(wanted)), ...ephemeral] };
    },
  }),

  "heddle/pending/answer": method({
    params: z.object({ id: z.string(), result: ApprovalAnswer }),
    route: "anyNode",
    async handle({ id, result: decision }, { store, clients }) {
      const stored = await store.decideRequest(id, decision);
      if (clients.requests.decide(id, decision) || stored) return {};
      throw invalidRequest(`No approval ${id} is waiting. It may have been answered, or its turn may have ended.`);
    },
  }),
};
