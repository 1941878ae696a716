// The tools of one session: what the model is offered, and who runs each call.
import type { Environment, Executor } from "../../src/environment/environment.ts";
import { type McpToolInfo, mcpToolSpecs } from "../../src/extensions/mcp/offer.ts";
import type { DynamicTool } from "../../src/protocol/dynamic-tools.ts";
import { invalidParams, invalidRequest } from "../../src/protocol/errors.ts";
import type { CallItem, ToolOutput, ToolSpec } from "../../src/protocol/model-items.ts";
import type { McpServerConfig, ThreadConfig } from "../../src/protocol/runtime.ts";
import { ignore } from "../../src/support/deferred.ts";
import { findBuiltInTool, specsFor } from "../../src/tools/catalogue.ts";
import { offeredName } from "../../src/tools/names.ts";
import { maskSecrets } from "../../src/tools/secrets.ts";
import type { ToolContext } from "../../src/tools/tool.ts";
import type { CommandSession } from "../../src/tools/workspace/command-session.ts";
import { RunningCommands } from "../../src/tools/workspace/running-commands.ts";
import { agentAccessFor } from "./agent-calls.ts";
import type { CallPort, SessionPort } from "./call-ports.ts";
import { callDynamicTool } from "./dynamic-call.ts";

function isDynamic({ name, namespace }: CallItem, tools: readonly DynamicTool[]): boolean {
  const isCalled = (tool: DynamicTool): boolean => tool.type === "function" && tool.name === name;
  return tools.some((tool) =>
    namespace ? tool.type === "namespace" && tool.name === namespace && tool.tools.some(isCalled) : isCalled(tool),
  );
}

export class Toolbox {
  /** Pending while the thread's MCP servers are being listed. It never rejects. */
  attaching: Promise<void> | null = null;
  readonly #session: SessionPort;
  #mcpTools: McpToolInfo[] = [];
  #withMcp: { base: ToolSpec[]; specs: ToolSpec[] } | null = null;
  // Most threads never use these.
  #executor: Promise<Executor> | undefined;
  #commands: RunningCommands | undefined;
  #beforeTurnEnds: (() => void)[] | undefined;

  constructor(session: SessionPort) {
    this.#session = session;
  }

  get specs(): readonly ToolSpec[] {
    if (this.#session.spec.internal) return [];
    const base = specsFor(this.#session.config);
    if (this.#mcpTools.length === 0) return base;
    if (this.#withMcp?.base !== base) this.#withMcp = { base, specs: [...base, ...mcpToolSpecs(this.#mcpTools)] };
    return this.#withMcp.specs;
  }

  get hasLiveProcess(): boolean {
    return this.liveCommands.length > 0;
  }

  get liveCommands(): CommandSession[] {
    return this.#commands?.live ?? [];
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

  /** The thread's machine under the policy of `config`. */
  async environment(config: ThreadConfig): Promise<Environment> {
    const { host, spec } = this.#session;
    this.#executor ??= host.openExecutor(spec.thread);
    return (await this.#executor).environment(config);
  }

  async run(call: CallPort): Promise<ToolOutput> {
    const output = await this.#dispatch(call);
    // An MCP server may read the workspace too. Other tools of a thread that never has are spared the look.
    if (!this.#executor && !call.item.namespace?.startsWith("mcp__")) return output;
    return maskSecrets(output, await (await this.environment(call.context.config)).secrets());
  }

  async #dispatch(call: CallPort): Promise<ToolOutput> {
    const { config, peer, spec } = this.#session;
    const called = offeredName(call.item);
    const unknown = (): Error =>
      invalidParams(`There is no tool named ${called.namespace ? `${called.namespace}.` : ""}${called.name}.`);
    if (spec.internal) throw unknown();
    if (isDynamic(call.item, config.settings.dynamicTools)) return callDynamicTool(this.#session, call);
    if (called.namespace?.startsWith("mcp__")) {
      const { callMcpTool } = await import("../../src/extensions/mcp/call-mcp-tool.ts");
      return callMcpTool(this.#mcpTools, call.item, call.context, {
        call: (...args) => peer.call("callMcp", ...args),
        cancel: (callId) => peer.cast("cancelMcp", callId),
      });
    }
    const tool = findBuiltInTool(called, config);
    if (!tool) throw unknown();
    return tool.call(call.item, this.#contextFor(call));
  }

  /** Lets tools say what they have held back, before the end of the turn is announced. */
  endTurn(): void {
    for (const work of this.#beforeTurnEnds?.splice(0) ?? []) work();
  }

  /** Ends every command, with whatever earlier ones left running. New ones can still be started. */
  async endProcesses(): Promise<void> {
    await Promise.all([this.#commands?.endAll(), this.#executor?.then((executor) => executor.endProcesses())]);
  }

  async close(): Promise<void> {
    await Promise.all([this.#commands?.endAll(), this.#executor?.then((executor) => executor.close())]);
  }

  #contextFor(call: CallPort): ToolContext {
    const { context, item } = call;
    this.#commands ??= new RunningCommands();
    return {
      ...context,
      callId: item.call_id,
      commands: this.#commands,
      agents: agentAccessFor(this.#session, call),
      environment: async () => {
        if (context.config.settings.environments.length > 0) return this.environment(context.config);
        throw invalidRequest(
          `${item.name} is unavailable: this thread has no environment, so no commands and no files.`,
        );
      },
      beforeTurnEnds: (work) => {
        this.#beforeTurnEnds ??= [];
        this.#beforeTurnEnds.push(work);
      },
    };
  }
}
