// Apart from the other settings, since a session host needs this schema at its start and none of theirs.
import * as z from "zod";

export const SandboxMode = z.enum(["read-only", "workspace-write", "danger-full-access"]);
export type SandboxMode = z.output<typeof SandboxMode>;
