// Subagents, as tools and clients see them.

import * as z from "zod";
import { SandboxMode } from "./sandbox-mode.ts";
import { Restrictions } from "./sandbox-rules.ts";
import { WorkspaceOptions } from "./workspaces.ts";

export const ROOT_PATH = "/root";

/** How an agent's newest turn stands. An agent that has had no turn is `pending_init`. */
export type AgentStatus =
  "pending_init" | "running" | "interrupted" | { completed: string | null } | { errored: string };

export type EdgeStatus = "Open" | "Closed";

/** The options of `spawn_agent`, which `heddle/agent/spawn` shares. */
export const SpawnOptions = z.object({
  task_name: z
    .string()
    .max(128)
    .regex(/^[a-z0-9_]+$/, "use only lowercase letters, digits and underscores")
    .describe("A name that none of your other subagents has."),
  message: z.string().min(1).describe("The task."),
  fork_turns: z
    .enum(["all", "none"])
    .nullish()
    .describe("Whether it starts with your history (all, the default) or with none."),
  model: z.string().nullish(),
  reasoning_effort: z.string().nullish(),
  agent_type: z.string().nullish().describe("A configured role."),
  cwd: z.string().nullish(),
  sandbox: SandboxMode.nullish().describe("No wider than your own."),
  restrict: Restrictions.nullish().describe("Takes more from its sandbox."),
  ...WorkspaceOptions.omit({ setup: true }).shape,
  token_budget: z.int().positive().nullish().describe("For it and its descendants together."),
  output_schema: z.record(z.string(), z.unknown()).nullish().describe("A JSON Schema that its answer must fit."),
});
export type SpawnOptions = z.output<typeof SpawnOptions>;

/** One row of `heddle/tree/read`. */
export interface AgentReport {
  threadId: string;
  parentThreadId: string | null;
  path: string;
  /** Null for a root. */
  edge: EdgeStatus | null;
  /** The session machine's dotted state, or `NotLoaded`. */
  state: string;
  /** When it entered that state, in milliseconds since the epoch. */
  since: number;
  /** What it waits on. */
  detail: string | null;
  tokens: number;
  tokenBudget: number | null;
}
