// Who decides on an action that the sandbox or policy does not already allow. Only plain consent lets it run.

import { CONTEXT_PREFIXES } from "../../src/model/conversation/context.ts";
import { messageOf } from "../../src/protocol/errors.ts";
import { annotated } from "../../src/protocol/log.ts";
import { type ModelItem, textOf } from "../../src/protocol/model-items.ts";
import { ApprovalAnswer, type Decision } from "../../src/protocol/pending.ts";
import type { ApprovalRequest } from "../../src/tools/types.ts";
import type { CallPort, SessionPort } from "./call-ports.ts";

const REVIEWED_TEXT_LENGTH = 8000;

async function askUser(
  { asks, spec }: SessionPort,
  { context, item }: CallPort,
  { method, params, action }: ApprovalRequest,
): Promise<Decision> {
  const { turnId, signal } = context;
  const [threadId, callId] = [spec.thread.id, item.call_id];
  const whole = { threadId, turnId, itemId: callId, startedAtMs: Date.now(), ...params };
  const { decision, ...request } = asks.stored.open({ threadId, turnId, callId, action, method, params: whole });
  const answer = decision ? { result: { decision } } : await asks.askApproval(request, signal);
  // Whether a request outlives its turn depends on how that ends.
  if (!signal.aborted) asks.stored.close(callId);
  return ("result" in answer && ApprovalAnswer.safeParse(answer.result).data) || "decline";
}

function recentUserText({ conversation }: SessionPort): string {
  const items = (conversation.history?.items ?? []).map((json): ModelItem => JSON.parse(json));
  const texts = items.flatMap((item) =>
    item.type === "message" && item.role === "user" ? [textOf(item.content)] : [],
  );
  const own = texts.filter((text) => !CONTEXT_PREFIXES.some((prefix) => text.startsWith(prefix)));
  return own.join("\n\n").slice(-REVIEWED_TEXT_LENGTH);
}

async function askReviewer(session: SessionPort, { action }: ApprovalRequest): Promise<Decision> {
  const { peer, transcript } = session;
  const { approved, reason } = await peer
    .call("review", action, recentUserText(session))
    .catch((error: unknown) => ({ approved: false, reason: `The review failed: ${messageOf(error)}` }));
  if (!approved) transcript.notify("guardianWarning", { message: `The automatic reviewer declined. ${reason}` });
  return approved ? "accept" : "decline";
}

export async function approve(session: SessionPort, call: CallPort, request: ApprovalRequest): Promise<boolean> {
  const { signal } = call.context;
  const { accepted } = session.asks;
  if (request.keys.length > 0 && request.keys.every((key) => accepted.has(key))) return true;
  const ask = (): Promise<Decision> =>
    session.config.settings.approvalsReviewer === "user"
      ? askUser(session, call, request)
      : askReviewer(session, request);
  const note = (type: "unapproved" | "mayRun"): void => {
    if (!request.hasStarted) session.conversation.add(null, annotated({ type, callId: call.item.call_id }));
  };
  signal.throwIfAborted();
  note("unapproved");
  const decision = await call.waitFor("approval", `approval of: ${request.action}`, ask);
  const consents = decision === "accept" || decision === "acceptForSession";
  if (consents && !signal.aborted) note("mayRun");
  // The wait may have been long, and the thread may have passed to another writer meanwhile.
  if (!signal.aborted) await session.journal.confirmed();
  if (signal.aborted) return false;
  if (decision === "acceptForSession") for (const key of request.keys) accepted.add(key);
  if (decision === "cancel") call.interruptTurnAfterwards();
  return consents;
}
