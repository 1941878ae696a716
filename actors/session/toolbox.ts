// The tools of one session: what the model is offered, and who runs each call.
import { type McpToolInfo, mcpToolSpecs } from "../../src/extensions/mcp/offer.ts";
import type { DynamicFunction, DynamicTool } from "../../src/protocol/dynamic-tools.ts";
import { invalidParams } from "../../src/protocol/errors.ts";
import type { FunctionSpec, JsonSchema, ToolOutput, ToolSpec } from "../../src/protocol/model-items.ts";
import type { McpServerConfig, ThreadConfig } from "../../src/protocol/runtime.ts";
import { ignore } from "../../src/support/deferred.ts";
import { agentsSpec } from "../../src/tools/agent-specs.ts";
import { AGENTS, offeredName } from "../../src/tools/names.ts";
import { WORKSPACE_TOOL_SPECS } from "../../src/tools/workspace/specs.ts";
import type { WorkspaceTools } from "../../src/tools/workspace/workspace-tools.ts";
import { callAgentTool } from "./collaboration.ts";
import { callDynamicTool } from "./dynamic-call.ts";
import type { Session } from "./session.ts";
import type { ToolCall } from "./tool-call.ts";

const functionSpec = ({ name, description, inputSchema }: DynamicFunction): FunctionSpec => ({
  type: "function",
  name,
  description,
  parameters: { type: "object", properties: {}, ...(inputSchema as JsonSchema) },
  strict: false,
});

const dynamicSpec = (tool: DynamicTool): ToolSpec =>
  tool.type === "function" ? functionSpec(tool) : { ...tool, tools: tool.tools.map(functionSpec) };

// Threads with the same settings share one list, and with it the JSON that the model client keeps for that list.
const known = new WeakMap<ThreadConfig["settings"], { runtime: ThreadConfig["runtime"]; specs: ToolSpec[] }>();

function specsOf({ settings, runtime }: ThreadConfig): ToolSpec[] {
  const cached = known.get(settings);
  if (cached?.runtime === runtime) return cached.specs;
  const dynamic = settings.dynamicTools.map(dynamicSpec);
  const builtIn = WORKSPACE_TOOL_SPECS.filter(({ name }) => !dynamic.some((tool) => tool.name === name));
  const agents = agentsSpec(runtime.agents.roles);
  // A thread that was stored before the name was reserved may have tools of its own there, and a namespace is offered once.
  const own = dynamic.filter((tool) => tool.type === "namespace").find(({ name }) => name === AGENTS);
  const tools = new Map([...agents.tools, ...(own?.tools ?? [])].map((tool) => [tool.name, tool]));
  const specs = [...builtIn, { ...agents, tools: [...tools.values()] }, ...dynamic.filter((tool) => tool !== own)];
  known.set(settings, { runtime, specs });
  return specs;
}

export class Toolbox {
  /** Pending while the thread's MCP servers are being listed. It never rejects. */
  attaching: Promise<void> | null = null;
  readonly #session: Session;
  #mcpTools: McpToolInfo[] = [];
  #withMcp: { base: ToolSpec[]; specs: ToolSpec[] } | null = null;
  #workspace: WorkspaceTools | null = null;

  constructor(session: Session) {
    this.#session = session;
  }

  get specs(): readonly ToolSpec[] {
    if (this.#session.spec.internal) return [];
    const base = specsOf(this.#session.config);
    if (this.#mcpTools.length === 0) return base;
    if (this.#withMcp?.base !== base) this.#withMcp = { base, specs: [...base, ...mcpToolSpecs(this.#mcpTools)] };
    return this.#withMcp.specs;
  }

  get hasLiveProcess(): boolean {
    return this.#workspace?.hasLiveProcess ?? false;
  }

  get liveCommands(): WorkspaceTools["liveCommands"] {
    return this.#workspace?.liveCommands ?? [];
  }

  /** Rejects if a required server fails. */
  attachMcp(servers: McpServerConfig[]): Promise<void> {
    const attached = Promise.resolve(this.attaching).then(async () => {
      this.#mcpTools = await this.#session.peer.call("attachMcp", servers);
      this.#withMcp = null;
    });
    const attaching: Promise<void> = attached.catch(ignore).then(() => {
      if (this.attaching === attaching) this.attaching = null;
    });
    this.attaching = attaching;
    return attached;
  }

  async run(call: ToolCall): Promise<ToolOutput> {
    const { name, namespace } = call.item;
    const { config, peer, spec } = this.#session;
    const unknown = (): Error => invalidParams(`There is no tool named ${namespace ? `${namespace}.` : ""}${name}.`);
    if (spec.internal) throw unknown();
    const isCalled = (tool: { type: string; name: string }): boolean => tool.type !== "namespace" && tool.name === name;
    const isDynamic = config.settings.dynamicTools.some((tool) =>
      namespace ? tool.type === "namespace" && tool.name === namespace && tool.tools.some(isCalled) : isCalled(tool),
    );
    if (isDynamic) return callDynamicTool(call);
    const offered = offeredName(call.item);
    if (offered.namespace === AGENTS) return callAgentTool(call, offered.name);
    if (namespace?.startsWith("mcp__")) {
      const { callMcpTool } = await import("../../src/extensions/mcp/call-mcp-tool.ts");
      return callMcpTool(this.#mcpTools, call.item, call.context, {
        call: (...args) => peer.call("callMcp", ...args),
        cancel: (callId) => peer.cast("cancelMcp", callId),
      });
    }
    if (offered.namespace || !WORKSPACE_TOOL_SPECS.some(isCalled)) throw unknown();
    const workspace = this.#workspace ?? (await this.#openWorkspace());
    call.context.signal.throwIfAborted();
    return workspace.run(call.item, call.context);
  }

  async endProcesses(): Promise<void> {
    await this.#workspace?.endProcesses();
  }

  async #openWorkspace(): Promise<WorkspaceTools> {
    const { WorkspaceTools } = await import("../../src/tools/workspace/workspace-tools.ts");
    const launcher = await this.#session.host.launcher();
    this.#workspace ??= new WorkspaceTools(launcher);
    return this.#workspace;
  }
}
