import { HeddleError, messageOf } from "../../../protocol/errors.ts";
import { runToEnd } from "../../run-to-end.ts";
import { Launcher, type SpawnSpec } from "../process/launcher.ts";
import { inBubblewrap, NAMESPACES_REMEDY } from "./bubblewrap.ts";
import { type Policy, readOnlyPolicy } from "./policy.ts";
import { inSeatbelt } from "./seatbelt.ts";

/** The spec that runs `spec` under the policy. It throws where the policy cannot be enforced. */
export function confine(policy: Policy, spec: SpawnSpec): SpawnSpec {
  if (!policy.confined) return spec;
  if (process.platform === "linux") return inBubblewrap(policy, spec);
  if (process.platform === "darwin") return inSeatbelt(policy, spec);
  throw new HeddleError(
    "unsupported_operation",
    `There is no sandbox for ${process.platform}. Run Heddle on Linux (WSL 2 will do) or macOS.`,
  );
}

/** What to do about it, if a failed command's output shows that the sandbox itself could not start. */
export const sandboxRemedy = (output: string): string | null =>
  /^bwrap: .*(namespace|uid map|RTM_NEW|mount proc)/.test(output) ? NAMESPACES_REMEDY : null;

/** Runs a command in the sandbox. Returns the problem and its remedy, or null if there is none. */
export async function checkSandbox(): Promise<string | null> {
  const launcher = new Launcher();
  try {
    const spec = confine(readOnlyPolicy("/nonexistent", "/"), {
      command: "/bin/sh",
      args: ["-c", ":"],
      cwd: "/",
      env: {},
    });
    const { code, error, stderr } = await runToEnd((listeners) => launcher.spawn(spec, listeners), {
      timeoutMs: 10_000,
      maxOutputBytes: 4096,
    });
    if (code === 0) return null;
    const cause = error ?? (stderr.toString().trim() || `exit code ${code}`);
    return `The sandbox does not start: ${cause}\n${sandboxRemedy(cause) ?? ""}`.trim();
  } catch (error) {
    return messageOf(error);
  } finally {
    await launcher.close();
  }
}
