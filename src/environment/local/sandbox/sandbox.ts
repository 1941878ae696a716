import { HeddleError } from "../../../protocol/errors.ts";
import type { SpawnSpec } from "../process/messages.ts";
import { bubblewrapFor, type SandboxTerms } from "./linux/bubblewrap.ts";
import type { Policy } from "./policy.ts";
import { inSeatbelt } from "./seatbelt.ts";

/** The spec that runs `spec` under the policy. It throws where the policy cannot be enforced. */
export function confine(policy: Policy, terms: SandboxTerms, spec: SpawnSpec): SpawnSpec {
  if (process.platform === "linux") return { ...spec, sandbox: bubblewrapFor(policy, terms) };
  if (process.platform === "darwin") return inSeatbelt(policy, terms, spec);
  throw new HeddleError(
    "unsupported_operation",
    `There is no sandbox for ${process.platform}. Run Heddle on Linux (WSL 2 will do) or macOS.`,
  );
}
