// The session's side of the collaboration tools. The tree itself is the manager's.
import type * as z from "zod";
import { composeMail } from "../../src/model/conversation/mail.ts";
import { invalidParams } from "../../src/protocol/errors.ts";
import type { Item } from "../../src/protocol/items.ts";
import { AGENT_TOOLS } from "../../src/tools/agent-specs.ts";
import { parseArguments } from "../../src/tools/arguments.ts";
import type { AgentHandle } from "./contract.ts";
import type { ToolCall } from "./tool-call.ts";

type Name = keyof typeof AGENT_TOOLS;
type Input<Tool extends Name> = z.output<(typeof AGENT_TOOLS)[Tool]["input"]>;

const WAIT_MS = { least: 10_000, usual: 30_000, most: 3_600_000 };

function showActivity({ context, item }: ToolCall, kind: Item<"subAgentActivity">["kind"], agent: AgentHandle): void {
  context.completeItem({
    type: "subAgentActivity",
    id: item.call_id,
    kind,
    agentThreadId: agent.threadId,
    agentPath: agent.path,
  });
}

const callItem = (
  { item, context }: ToolCall,
  tool: Item<"collabAgentToolCall">["tool"],
  ...receiverThreadIds: string[]
): Item<"collabAgentToolCall"> => ({
  type: "collabAgentToolCall",
  id: item.call_id,
  tool,
  status: "completed",
  senderThreadId: context.thread.id,
  receiverThreadIds,
  prompt: null,
  agentsStates: {},
});

/** The letter is committed in the same batch as this call's output, so after a crash it is sent once or not at all. */
async function post(
  call: ToolCall,
  kind: "MESSAGE" | "NEW_TASK",
  { target, message }: Input<"send_message">,
): Promise<null> {
  const { peer, journal, agentPath } = call.turn.session;
  const agent = await peer.call("addressAgent", target, kind === "NEW_TASK");
  call.turn.signal.throwIfAborted();
  const letter = { to: agent.threadId, mail: composeMail(kind, agentPath, agent.path, message) };
  journal.send(letter);
  journal.tell({ type: "letter", letter });
  showActivity(call, "interacted", agent);
  return null;
}

const TOOLS: { [Tool in Name]: (call: ToolCall, input: Input<Tool>) => Promise<object | null> } = {
  async spawn_agent(call, options) {
    const agent = await call.turn.session.peer.call("spawnAgent", options, call.span?.id ?? null);
    showActivity(call, "started", agent);
    return { task_name: agent.path };
  },
  send_message: (call, input) => post(call, "MESSAGE", input),
  followup_task: (call, input) => post(call, "NEW_TASK", input),
  async wait_agent(call, { timeout_ms }) {
    const { session, signal } = call.turn;
    const timeoutMs = Math.min(Math.max(timeout_ms ?? WAIT_MS.usual, WAIT_MS.least), WAIT_MS.most);
    call.context.startItem({ ...callItem(call, "wait"), status: "inProgress" });
    const arrived = await call.waitFor("agents", "mail from other agents", () =>
      session.conversation.awaitInput(timeoutMs, signal),
    );
    call.context.completeItem(callItem(call, "wait"));
    return { message: arrived ? "Mail has arrived." : "The wait timed out.", timed_out: !arrived };
  },
  async interrupt_agent(call, { target }) {
    const agent = await call.turn.session.peer.call("interruptAgent", target);
    showActivity(call, "interrupted", agent);
    return { previous_status: agent.status };
  },
  async close_agent(call, { target }) {
    const agent = await call.turn.session.peer.call("closeAgent", target);
    call.context.completeItem(callItem(call, "closeAgent", agent.threadId));
    return { previous_status: agent.status };
  },
  async list_agents(call, { path_prefix }) {
    const agents = await call.turn.session.peer.call("listAgents", path_prefix ?? null);
    return { agents: agents.map(({ path, status }) => ({ agent_name: path, agent_status: status })) };
  },
};

export async function callAgentTool(call: ToolCall, called: string): Promise<string> {
  if (!Object.hasOwn(TOOLS, called)) throw invalidParams(`There is no tool named agents.${called}.`);
  const name = called as Name;
  const result = await TOOLS[name](call, parseArguments(call.item, AGENT_TOOLS[name].input as z.ZodType) as never);
  return result ? JSON.stringify(result) : "";
}
