import type { AgentLimits, AgentRole } from "../protocol/runtime.ts";
import { readConfigFile } from "./config-file.ts";
import { checked, configOf, configWarning, originOf, pathIn } from "./layers.ts";
import { RoleTable, toMs } from "./schema.ts";
import type { Stack } from "./stack.ts";
import { isTable } from "./tables.ts";

const roleOf = (table: RoleTable): AgentRole => ({
  description: table.description ?? null,
  instructions: table.instructions ?? null,
  model: table.model ?? null,
  modelProvider: table.model_provider ?? null,
  effort: table.model_reasoning_effort ?? null,
  sandbox: table.sandbox_mode ?? null,
  dedicatedWorker: table.dedicated_worker ?? false,
});

/** Codex keeps a role's settings in a config file of its own. */
function codexRole(stack: Stack, name: string, configFile: unknown): RoleTable | null {
  const { description } = checked(RoleTable, stack.layers, ["agents", name]);
  if (typeof configFile !== "string") return { description };
  const path = pathIn(originOf(stack.layers, ["agents", name, "config_file"]), configFile, stack.cwd);
  const file = readConfigFile(stack.reads, path);
  if (!file) {
    stack.warnings.push(configWarning(`Ignoring the agent role ${name}: its config_file ${path} does not exist.`));
    return null;
  }
  const config = configOf([{ source: "user", file, table: file.table }]);
  return { ...config, description, instructions: config.developer_instructions };
}

export function agentLimitsOf(stack: Stack): AgentLimits {
  const { agents, features, heddle } = stack.config;
  const tables = new Map<string, RoleTable>();
  for (const [name, table] of Object.entries(agents ?? {})) {
    const role = isTable(table) && codexRole(stack, name, table.config_file);
    if (role) tables.set(name, role);
  }
  for (const [name, table] of Object.entries(heddle?.agents?.roles ?? {}))
    tables.set(name, { ...tables.get(name), ...table });

  // This one count includes the root.
  const withRoot =
    typeof features?.multi_agent_v2 === "object"
      ? features.multi_agent_v2.max_concurrent_threads_per_session
      : undefined;
  return {
    maxRunning: heddle?.agents?.max_running ?? 16,
    maxThreads: withRoot ? withRoot - 1 : (agents?.max_threads ?? agents?.max_concurrent_threads_per_session ?? null),
    maxDepth: heddle?.agents?.max_depth ?? 4,
    maxTotal: agents?.enabled === false ? 0 : (heddle?.agents?.max_total ?? 256),
    tokenBudget: heddle?.agents?.token_budget ?? null,
    maxCostUsd: heddle?.agents?.max_cost_usd ?? null,
    rateLimitPatienceMs: toMs(heddle?.agents?.rate_limit_patience_secs ?? 300),
    roles: Object.fromEntries([...tables].map(([name, table]) => [name, roleOf(table)])),
  };
}
