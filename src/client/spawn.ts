// Spawning an agent under a key, for a job and for a tool alike.
import { invalidParams } from "../protocol/errors.ts";
import type { ParamsOf } from "../server/methods.ts";
import { AgentThread } from "./agent-thread.ts";
import type { AnyAgent, ToolSpawnOptions } from "./definitions.ts";
import type { EventRouter } from "./event-router.ts";
import type { TaskTerms } from "./keyed-task.ts";
import { digest, fingerprintOf, plainPartOf } from "./keys.ts";
import type { Run, RunOptions } from "./run.ts";
import { environmentsFor } from "./thread-settings.ts";

/** A job, or one call of a tool. */
export interface Spawner extends Pick<TaskTerms, "owner" | "window" | "dropsUnread"> {
  router: EventRouter;
  /** What a spawn inherits. Its signal holds besides the spawn's own. */
  inherited: RunOptions;
  defaultKey(identity: string): string;
  callId?: string;
  /** Set if the agent is to work in the owner's folder, whatever the spawn names. */
  folder?: string;
  /** For an agent that names none. Without one it has its owner's. */
  sandbox?: ToolSpawnOptions["sandbox"];
}

export const agentNameFor = (key = ""): string =>
  key
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "_")
    .slice(0, 40)
    .replace(/^_|_$/g, "") || "task";

type SpawnParams = Partial<ParamsOf<"heddle/task/run">>;

function paramsOf(
  agent: AnyAgent,
  options: ToolSpawnOptions,
  { callId, folder, sandbox }: Pick<Spawner, "callId" | "folder" | "sandbox">,
): SpawnParams {
  return {
    ...agent.settings,
    callId,
    config: agent.config,
    environments: environmentsFor(agent, { ...options, cwd: options.cwd ?? folder }),
    sandbox: options.sandbox ?? agent.settings.sandbox ?? sandbox,
    reasoning_effort: agent.effort,
    output_schema: agent.output.jsonSchema,
    cwd: options.cwd,
    workspace: options.workspace,
    base: options.base,
    setup: options.setup,
    token_budget: options.tokenBudget,
    max_steps: options.maxSteps,
    timeout_secs: options.timeoutMs && options.timeoutMs / 1000,
    fork_turns: options.inheritHistory ? "all" : "none",
    // The program takes its answers.
    mailAnswers: false,
  };
}

export function spawn<Output>(
  { router, inherited, defaultKey, callId, folder, sandbox, ...terms }: Spawner,
  agent: AnyAgent<Output>,
  message: string,
  options: ToolSpawnOptions,
): Run<Output> {
  if (typeof message !== "string") throw invalidParams("A subagent's task must be a string.");
  const { key, retries = 0, signal, approve = inherited.approve, context = inherited.context } = options;
  const fingerprint = fingerprintOf(agent, message, options, folder);
  const given = { ...options };
  const params = (): SpawnParams => paramsOf(agent, given, { callId, folder, sandbox });
  const task: TaskTerms = {
    ...terms,
    key: key ?? defaultKey(digest(fingerprint, plainPartOf(options.context))),
    fingerprint,
    heldByCall: key === undefined ? callId : undefined,
    message,
    retries,
    spawn: { name: options.name ?? agentNameFor(key), params },
  };
  return new AgentThread(router, agent).runTask(task, { signal, approve, context }, inherited.signal);
}
