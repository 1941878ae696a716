// The built-in tools, and the list that a model is offered.
import type { DynamicFunction, DynamicTool } from "../protocol/dynamic-tools.ts";
import type { FunctionSpec, JsonSchema, ToolSpec } from "../protocol/model-items.ts";
import { type AgentRole, type ThreadConfig, WORKSPACE_TOOLS } from "../protocol/runtime.ts";
import { AGENT_TOOLS } from "./agent-tools.ts";
import { AGENTS, type ToolName } from "./names.ts";
import { functionSpecOf, specOf, type Tool } from "./tool.ts";
import { updatePlan } from "./update-plan.ts";
import { applyPatch } from "./workspace/apply-patch.ts";
import { execCommand } from "./workspace/exec-command.ts";
import { viewImage } from "./workspace/view-image.ts";
import { writeStdin } from "./workspace/write-stdin.ts";

const TOOLS: readonly Tool[] = [execCommand, writeStdin, applyPatch, viewImage, updatePlan];

const isIn = (names: readonly string[], name: string): boolean => names.includes(name);

export const findBuiltInTool = ({ namespace, name }: ToolName, { runtime }: ThreadConfig): Tool | undefined =>
  isIn(runtime.builtInTools, namespace ?? name)
    ? (namespace === null ? TOOLS : namespace === AGENTS ? AGENT_TOOLS : []).find((tool) => tool.name === name)
    : undefined;

const dynamicFunctionSpec = ({ name, description, inputSchema }: DynamicFunction): FunctionSpec => ({
  type: "function",
  name,
  description,
  parameters: { type: "object", properties: {}, ...(inputSchema as JsonSchema) },
  strict: false,
});

const dynamicSpec = (tool: DynamicTool): ToolSpec =>
  tool.type === "function" ? dynamicFunctionSpec(tool) : { ...tool, tools: tool.tools.map(dynamicFunctionSpec) };

function describeAgents(roles: Record<string, AgentRole>): string {
  const listed = Object.entries(roles).map(([name, role]) => `\n- ${name}: ${role.description ?? ""}`);
  const description = "Subagents, for work that splits into independent parts.";
  return listed.length ? `${description} Roles for agent_type:${listed.join("")}` : description;
}

let builtIn: { plain: ToolSpec[]; agents: FunctionSpec[] } | undefined;

/** A client's tool replaces the built-in one of the same name. */
function listSpecs({ settings, runtime }: ThreadConfig): ToolSpec[] {
  builtIn ??= { plain: TOOLS.map(specOf), agents: AGENT_TOOLS.map(functionSpecOf) };
  const dynamic = settings.dynamicTools.map(dynamicSpec);
  // A thread that was stored before the name was reserved may have tools of its own there, and a namespace is offered once.
  const own = dynamic.filter((tool) => tool.type === "namespace").find(({ name }) => name === AGENTS);
  const isOffered = (name: string): boolean =>
    isIn(runtime.builtInTools, name) && (settings.environments.length > 0 || !isIn(WORKSPACE_TOOLS, name));
  const agents = new Map(
    [...(isOffered(AGENTS) ? builtIn.agents : []), ...(own?.tools ?? [])].map((tool) => [tool.name, tool]),
  );
  const description = describeAgents(runtime.agents.roles);
  return [
    ...builtIn.plain.filter(({ name }) => isOffered(name) && !dynamic.some((tool) => tool.name === name)),
    ...(agents.size > 0
      ? [{ type: "namespace" as const, name: AGENTS, description, tools: [...agents.values()] }]
      : []),
    ...dynamic.filter((tool) => tool !== own),
  ];
}

// Threads with the same settings share one list, and with it the JSON that the model client keeps for that list.
const known = new WeakMap<ThreadConfig["settings"], { runtime: ThreadConfig["runtime"]; specs: ToolSpec[] }>();

/** The built-in tools and the client's. */
export function specsFor(config: ThreadConfig): ToolSpec[] {
  const cached = known.get(config.settings);
  if (cached?.runtime === config.runtime) return cached.specs;
  const specs = listSpecs(config);
  known.set(config.settings, { runtime: config.runtime, specs });
  return specs;
}
