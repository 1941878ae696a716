// Approvals that wait for a person. They are stored, so they outlive the process and can be answered from another.
import * as z from "zod";

export const Decision = z.enum(["accept", "acceptForSession", "decline", "cancel"]);
export type Decision = z.output<typeof Decision>;

/** A client's answer to any kind of approval request. */
export const ApprovalAnswer = z.union([
  z.object({ decision: Decision }).transform(({ decision }) => decision),
  z.object({ action: Decision }).transform(({ action }) => action),
  // Heddle keeps no rules file, so consent with an amendment is consent for the session.
  z
    .object({ decision: z.object({ acceptWithExecpolicyAmendment: z.object({}) }) })
    .transform((): Decision => "acceptForSession"),
  z
    .object({
      decision: z.object({
        applyNetworkPolicyAmendment: z.object({ network_policy_amendment: z.object({ action: z.literal("allow") }) }),
      }),
    })
    .transform((): Decision => "acceptForSession"),
]);

export interface PendingRequest {
  id: string;
  threadId: string;
  turnId: string;
  /** The call that waits. */
  callId: string;
  /** All that would be done, in words. */
  action: string;
  /** The request as clients are sent it. */
  method: string;
  params: Record<string, unknown>;
  askedAtMs: number;
}

export interface StoredRequest extends PendingRequest {
  /** Given through the store, and not yet acted on. */
  decision: Decision | null;
}
