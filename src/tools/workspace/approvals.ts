import { invalidRequest } from "../../protocol/errors.ts";
import type { ApprovalPolicy } from "../../protocol/settings.ts";

/** Whether the policy lets anybody be asked to lift the sandbox. */
export const mayAsk = (policy: ApprovalPolicy): boolean =>
  typeof policy === "string" ? policy !== "never" : policy.granular.sandbox_approval;

/**
 * Whether an action needs consent. `breach` says how it would leave the sandbox, if it would; then this throws if the
 * policy lets nobody be asked.
 */
export function needsApproval(policy: ApprovalPolicy, breach: string | null): boolean {
  if (breach === null) return policy === "untrusted";
  if (mayAsk(policy)) return true;
  throw invalidRequest(`Refused: ${breach}, and the approval policy does not allow asking. Stay within the sandbox.`);
}
