// The tools with which an agent works through others.

import * as z from "zod";
import { SpawnOptions } from "../protocol/agents.ts";
import type { Item } from "../protocol/items.ts";
import { WorkspaceAction } from "../protocol/workspaces.ts";
import type { AgentView } from "./agent-access.ts";
import { defineTool, type Tool, type ToolContext } from "./tool.ts";

const WAIT_MS = { least: 10_000, usual: 30_000, most: 3_600_000 };

const Target = z.object({ target: z.string().describe("A path such as /root/a, or the name of your own subagent.") });
const Message = Target.extend({ message: z.string().min(1) });

function showActivity(context: ToolContext, kind: Item<"subAgentActivity">["kind"], agent: AgentView): void {
  const { threadId: agentThreadId, path: agentPath } = agent;
  context.completeItem({ type: "subAgentActivity", id: context.callId, kind, agentThreadId, agentPath });
}

const callItem = (
  { callId, thread }: ToolContext,
  tool: Item<"collabAgentToolCall">["tool"],
  ...receiverThreadIds: string[]
): Item<"collabAgentToolCall"> => ({
  type: "collabAgentToolCall",
  id: callId,
  tool,
  status: "completed",
  senderThreadId: thread.id,
  receiverThreadIds,
  prompt: null,
  agentsStates: {},
});

export const AGENT_TOOLS: readonly Tool[] = [
  defineTool({
    name: "spawn_agent",
    description: "Starts a subagent on a task. Its answer comes to you as mail.",
    input: SpawnOptions,
    async run(options, context) {
      const agent = await context.agents.spawn(options);
      showActivity(context, "started", agent);
      return JSON.stringify({ task_name: agent.path });
    },
  }),
  defineTool({
    name: "send_message",
    description: "Mails an agent without starting a turn in it.",
    input: Message,
    async run({ target, message }, context) {
      showActivity(context, "interacted", await context.agents.mail(target, "MESSAGE", message));
      return "";
    },
  }),
  defineTool({
    name: "followup_task",
    description: "Gives a subagent another task, and starts it if it is idle.",
    input: Message,
    async run({ target, message }, context) {
      showActivity(context, "interacted", await context.agents.mail(target, "NEW_TASK", message));
      return "";
    },
  }),
  defineTool({
    name: "wait_agent",
    description: "Waits until you have mail. The mail follows this tool's output.",
    input: z.object({ timeout_ms: z.number().optional().describe("10,000 to 3,600,000; 30,000 by default.") }),
    async run({ timeout_ms = WAIT_MS.usual }, context) {
      context.startItem({ ...callItem(context, "wait"), status: "inProgress" });
      const arrived = await context.agents.waitForMail(Math.min(Math.max(timeout_ms, WAIT_MS.least), WAIT_MS.most));
      context.completeItem(callItem(context, "wait"));
      return JSON.stringify({ message: arrived ? "Mail has arrived." : "The wait timed out.", timed_out: !arrived });
    },
  }),
  defineTool({
    name: "interrupt_agent",
    description: "Stops an agent's turn. It can be given another task.",
    input: Target,
    async run({ target }, context) {
      const agent = await context.agents.interrupt(target);
      showActivity(context, "interrupted", agent);
      return JSON.stringify({ previous_status: agent.status });
    },
  }),
  defineTool({
    name: "agent_workspace",
    description:
      "For your subagent that has a worktree. diff shows its changes. merge applies them to your files; if it lists " +
      "conflicts it has changed nothing. update brings your files into its worktree, with conflict markers for it to " +
      "resolve in a followup_task.",
    input: Target.extend({ action: WorkspaceAction }),
    async run({ target, action }, context) {
      const result = await context.agents.actOnWorkspace(target, action);
      return "diff" in result ? result.diff || "It has changed nothing." : JSON.stringify(result);
    },
  }),
  defineTool({
    name: "close_agent",
    description: "Ends an agent and its descendants for good, and frees their worktrees.",
    input: Target,
    async run({ target }, context) {
      const agent = await context.agents.close(target);
      context.completeItem(callItem(context, "closeAgent", agent.threadId));
      return JSON.stringify({ previous_status: agent.status });
    },
  }),
  defineTool({
    name: "list_agents",
    description: "Lists the agents and how they stand.",
    input: z.object({ path_prefix: z.string().optional() }),
    async run({ path_prefix }, context) {
      const agents = await context.agents.list(path_prefix ?? null);
      return JSON.stringify({ agents: agents.map(({ path, status }) => ({ agent_name: path, agent_status: status })) });
    },
  }),
];
