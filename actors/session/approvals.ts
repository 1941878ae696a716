// Who decides on an action that the sandbox or policy does not already allow. Only plain consent lets it run.
import * as z from "zod";
import { CONTEXT_PREFIXES } from "../../src/model/conversation/context.ts";
import { messageOf } from "../../src/protocol/errors.ts";
import { type ModelItem, textOf } from "../../src/protocol/model-items.ts";
import type { ApprovalRequest } from "../../src/tools/types.ts";
import type { CallPort, SessionPort } from "./call-ports.ts";

const Decision = z.enum(["accept", "acceptForSession", "decline", "cancel"]);
type Decision = z.output<typeof Decision>;

const Answer = z.union([
  z.object({ decision: Decision }).transform(({ decision }) => decision),
  z.object({ action: Decision }).transform(({ action }) => action),
  // Heddle keeps no rules file, so consent with an amendment is consent for the session.
  z
    .object({ decision: z.object({ acceptWithExecpolicyAmendment: z.object({}) }) })
    .transform((): Decision => "acceptForSession"),
]);

const REVIEWED_TEXT_LENGTH = 8000;

async function askUser(
  { asks, spec }: SessionPort,
  { context, item }: CallPort,
  { method, params }: ApprovalRequest,
): Promise<Decision> {
  const { turnId, signal } = context;
  const whole = { threadId: spec.thread.id, turnId, itemId: item.call_id, startedAtMs: Date.now(), ...params };
  const answer = await asks.askApproval(turnId, method, whole, signal);
  return ("result" in answer && Answer.safeParse(answer.result).data) || "decline";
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
  const decision = await call.waitFor("approval", `approval of: ${request.action}`, ask);
  // The wait may have been long, and the thread may have passed to another writer meanwhile.
  if (!signal.aborted) await session.journal.confirmed();
  if (signal.aborted) return false;
  if (decision === "acceptForSession") for (const key of request.keys) accepted.add(key);
  if (decision === "cancel") call.interruptTurnAfterwards();
  return decision === "accept" || decision === "acceptForSession";
}
