// The tools with which an agent works through others.
import * as z from "zod";
import { SpawnOptions } from "../protocol/agents.ts";
import type { FunctionSpec, ToolSpec } from "../protocol/model-items.ts";
import type { AgentRole } from "../protocol/runtime.ts";
import { AGENTS } from "./names.ts";

const Target = z.object({ target: z.string().describe("A path such as /root/a, or the name of your own subagent.") });
const Message = Target.extend({ message: z.string().min(1) });

export const AGENT_TOOLS = {
  spawn_agent: { input: SpawnOptions, description: "Starts a subagent on a task. Its answer comes to you as mail." },
  send_message: { input: Message, description: "Mails an agent without starting a turn in it." },
  followup_task: { input: Message, description: "Gives a subagent another task, and starts it if it is idle." },
  wait_agent: {
    input: z.object({ timeout_ms: z.number().nullish().describe("10,000 to 3,600,000; 30,000 by default.") }),
    description: "Waits until you have mail. The mail follows this tool's output.",
  },
  interrupt_agent: { input: Target, description: "Stops an agent's turn. It can be given another task." },
  close_agent: { input: Target, description: "Ends an agent and its descendants for good." },
  list_agents: {
    input: z.object({ path_prefix: z.string().nullish() }),
    description: "Lists the agents and how they stand.",
  },
};

let functions: FunctionSpec[] | undefined;

export function agentsSpec(roles: Record<string, AgentRole>): Extract<ToolSpec, { type: "namespace" }> {
  functions ??= Object.entries(AGENT_TOOLS).map(([name, { input, description }]) => {
    const { $schema: _, ...parameters } = z.toJSONSchema(input, { io: "input" });
    return { type: "function", name, description, parameters, strict: false };
  });
  const listed = Object.entries(roles).map(([name, role]) => `\n- ${name}: ${role.description ?? ""}`);
  const description = "Subagents, for work that splits into independent parts.";
  return {
    type: "namespace",
    name: AGENTS,
    description: listed.length ? `${description} Roles for agent_type:${listed.join("")}` : description,
    tools: functions,
  };
}
