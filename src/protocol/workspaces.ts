// A thread's own copy of a checkout, as tools and clients see it.
import * as z from "zod";
import { invalidRequest } from "./errors.ts";

const text = z
  .string()
  .min(1)
  .regex(/^[^\0]*$/, "must not hold a NUL character");

export const WorkspaceOptions = z.object({
  workspace: z
    .enum(["shared", "worktree"])
    .nullish()
    .describe("With worktree it works in its own copy of your checkout, ready to run. See agent_workspace."),
  base: z.string().min(1).nullish().describe("A git ref for its worktree to start from, in place of your files."),
  /** Only a client may give this, since it runs with no approval. */
  setup: text.nullish(),
});
export type WorkspaceOptions = z.output<typeof WorkspaceOptions>;

export const WorkspaceAction = z.enum(["diff", "merge", "update"]);
export type WorkspaceAction = z.output<typeof WorkspaceAction>;

export interface WorkspaceResults {
  diff: { diff: string };
  merge: { conflicts: string[] };
  update: { conflicts: string[] };
}

/** Whether the options ask for a worktree. It refuses those that mean nothing without one. */
export function wantsWorktree({ workspace, base, setup }: WorkspaceOptions): boolean {
  if (workspace !== "worktree" && (base || setup))
    throw invalidRequest(`\`${base ? "base" : "setup"}\` needs \`workspace: "worktree"\`.`);
  return workspace === "worktree";
}
