import * as z from "zod";

const Text = z.string().refine((text) => !text.includes("\0"), "must not hold a NUL character");
const Waiting = z.object({
  yield_time_ms: z.number().nullish(),
  max_output_tokens: z.number().nonnegative().nullish(),
});

export const ExecArguments = Waiting.extend({
  cmd: Text,
  workdir: Text.nullish(),
  shell: Text.nullish(),
  login: z.boolean().nullish(),
  tty: z.boolean().nullish(),
  sandbox_permissions: z.enum(["use_default", "require_escalated"]).nullish(),
  justification: z.string().nullish(),
});
export type ExecArguments = z.output<typeof ExecArguments>;

export const StdinArguments = Waiting.extend({ session_id: z.number(), chars: z.string().nullish() });
export type StdinArguments = z.output<typeof StdinArguments>;

export const PatchArguments = z.object({ input: z.string() });

export const ImageArguments = z.object({ path: Text });

export const PlanArguments = z.object({
  explanation: z.string().nullish(),
  plan: z.array(z.object({ step: z.string(), status: z.enum(["pending", "in_progress", "completed"]) })),
});
