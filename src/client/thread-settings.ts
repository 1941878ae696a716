// A run's options, as the parameters of the protocol.
import { invalidParams } from "../protocol/errors.ts";
import { WORKSPACE_TOOLS } from "../protocol/runtime.ts";
import type { ApprovalPolicy } from "../protocol/settings.ts";
import type { AnyAgent } from "./definitions.ts";
import type { RunOptions, WorkOptions, WorkspaceOptions } from "./run.ts";

export interface RootOptions<Context = unknown> extends RunOptions<Context>, WorkOptions {
  approvalPolicy?: ApprovalPolicy;
  /** Settings above config.toml, for this thread and its subagents. */
  config?: Record<string, unknown>;
  /** For the thread and all its subagents together, across restarts. */
  maxCostUsd?: number;
}

/** No environment means no shell, no files, and nothing of the server's folder in the prompt. */
export function environmentsFor(
  { settings, config }: AnyAgent,
  { sandbox = settings.sandbox, cwd, workspace }: WorkOptions & WorkspaceOptions,
): { environmentId: string }[] {
  if ((sandbox ?? cwd ?? workspace) !== undefined) return [{ environmentId: "local" }];
  const chosen = config["heddle.built_in_tools"] as readonly string[] | undefined;
  const unusable = WORKSPACE_TOOLS.find((name) => chosen?.includes(name));
  if (unusable) throw invalidParams(`To have ${unusable}, the agent or its run must name a sandbox, cwd or workspace.`);
  return [];
}

export function configOf(options: RootOptions & { maxRunning?: number }): Record<string, unknown> {
  const limits = Object.entries({
    "heddle.max_steps": options.maxSteps,
    "heddle.turn_timeout_secs": options.timeoutMs && options.timeoutMs / 1000,
    "heddle.agents.max_cost_usd": options.maxCostUsd,
    "heddle.agents.max_running": options.maxRunning,
  });
  return { ...options.config, ...Object.fromEntries(limits.filter(([, value]) => value !== undefined)) };
}

export const rootSettings = (agent: AnyAgent, options: RootOptions & WorkspaceOptions) => ({
  ...agent.settings,
  sandbox: options.sandbox ?? agent.settings.sandbox,
  cwd: options.cwd,
  approvalPolicy: options.approvalPolicy,
  environments: environmentsFor(agent, options),
  config: { ...agent.config, ...configOf(options) },
});
