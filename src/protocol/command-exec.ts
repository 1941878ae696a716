// `command/exec`: a program that a client runs in the sandbox, with no thread.
import * as z from "zod";
import { SandboxPolicy } from "./settings.ts";

const Cells = z.int().min(1).max(65_535);
export const TerminalSizeParams = z.object({ rows: Cells, cols: Cells });

const RIVALS = [
  ["outputBytesCap", "disableOutputCap"],
  ["timeoutMs", "disableTimeout"],
  ["sandboxPolicy", "permissionProfile"],
] as const;

export const CommandExecParams = z
  .object({
    command: z.tuple([z.string({ error: "must not be empty" })], z.string()),
    processId: z.string().nullish(),
    cwd: z.string().nullish(),
    env: z.record(z.string().regex(/^[^=\0]+$/), z.string().nullable()).nullish(),
    tty: z.boolean().optional(),
    size: TerminalSizeParams.nullish(),
    streamStdin: z.boolean().optional(),
    streamStdoutStderr: z.boolean().optional(),
    outputBytesCap: z.int().nonnegative().nullish(),
    disableOutputCap: z.boolean().optional(),
    timeoutMs: z
      .int()
      .nonnegative()
      .max(2 ** 31 - 1)
      .nullish(),
    disableTimeout: z.boolean().optional(),
    sandboxPolicy: SandboxPolicy.nullish(),
    permissionProfile: z.string().nullish(),
  })
  .superRefine((params, context) => {
    const isGiven = (field: keyof typeof params): boolean => (params[field] ?? false) !== false;
    for (const [first, second] of RIVALS) {
      if (isGiven(first) && isGiven(second)) context.addIssue(`${first} cannot be combined with ${second}`);
    }
    const streams = isGiven("tty") || isGiven("streamStdin") || isGiven("streamStdoutStderr");
    if (streams && !isGiven("processId")) context.addIssue("tty and streaming need a processId");
    if (isGiven("size") && !isGiven("tty")) context.addIssue("size needs tty");
  });
export type CommandExecParams = z.output<typeof CommandExecParams>;

export interface CommandExecResult {
  exitCode: number;
  stdout: string;
  stderr: string;
}
