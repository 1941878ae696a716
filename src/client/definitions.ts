// Agents and tools: defined once, checked at once, and run any number of times.
import { checkDynamicTools, type DynamicFunction } from "../protocol/dynamic-tools.ts";
import { HeddleError, invalidParams, messageOf } from "../protocol/errors.ts";
import type { BuiltInTool } from "../protocol/runtime.ts";
import type { SandboxMode } from "../protocol/sandbox-mode.ts";
import { checkOptions } from "./options.ts";
import { type OutputFormat, outputFormat } from "./output-format.ts";
import type { Input, Run, RunOptions, WorkOptions, WorkspaceOptions } from "./run.ts";
import { type JsonNode, jsonSchemaOf, parse, type Schema } from "./schema.ts";

export interface SpawnOptions<Context = unknown> extends RunOptions<Context>, WorkOptions, WorkspaceOptions {
  /** Finds this task again after a restart. By default it is made from the task and the agent's definition. */
  key?: string;
  /** How many more times the agent is asked after a failure. */
  retries?: number;
  /** The start of its name in the tree: lowercase letters, digits and underscores. */
  name?: string;
  /** For it and its descendants together. */
  tokenBudget?: number;
}

export interface ToolSpawnOptions<Context = unknown> extends SpawnOptions<Context> {
  /** Whether it starts with its parent's history. By default it starts with none. */
  inheritHistory?: boolean;
}

export interface ToolContext<Context = unknown> {
  /** The thread whose model made the call. */
  threadId: string;
  /** Aborts when the calling turn is interrupted or fails, or the connection closes. */
  signal: AbortSignal;
  /** The run's `context`. */
  context: Context;
  /** Runs an agent as a subagent of the caller. It is interrupted when `signal` aborts. */
  spawn<Output, Own = Context>(agent: Agent<Output, Own>, task: string, options?: ToolSpawnOptions<Own>): Run<Output>;
}

export interface ToolDefinition<Arguments, Context> {
  description: string;
  input: Schema<Arguments>;
  /** Whether a call must be approved before it runs. */
  needsApproval?: boolean | ((input: Arguments, context: Context) => boolean | Promise<boolean>);
  /** The model is given a string as it is, any other value as JSON, and the message of whatever is thrown. */
  run: (input: Arguments, context: ToolContext<Context>) => unknown;
}

/** A call whose arguments have passed the tool's schema. */
interface ParsedCall<Context> {
  readonly input: unknown;
  readonly needsApproval: (context: Context) => Promise<boolean>;
  /** Returns the text that the model is given. */
  readonly run: (context: ToolContext<Context>) => Promise<string>;
}

export interface Tool<Context = unknown> {
  readonly description: string;
  readonly inputSchema: JsonNode;
  readonly mayNeedApproval: boolean;
  parse(args: unknown): Promise<ParsedCall<Context>>;
}

/** It refuses by throwing, or by returning false. */
type Check<Subject, Context> = (subject: Subject, context: Context) => unknown;

export interface Checks<Output, Context> {
  /** Sees each input before it is stored or sent. */
  checkInput?: Check<Input, Context>;
  /** Sees each call of one of `tools` before it runs. The model is told of a refusal. */
  checkCall?: Check<{ tool: string; input: unknown }, Context>;
  /** Sees the answer. A refusal fails the run, or uses one of its `retries`. */
  checkOutput?: Check<Output, Context>;
}

export interface AgentDefinition<Output, Context> extends Checks<NoInfer<Output>, Context> {
  /** Its system prompt, in place of Heddle's own. */
  instructions: string;
  tools?: Record<string, Tool<Context>>;
  /** Which of Heddle's own tools it has. By default all, or for a subagent its parent's. */
  builtInTools?: readonly BuiltInTool[];
  /** Besides the config's. Each has the fields of an `[mcp_servers.NAME]` table. */
  mcpServers?: Record<string, Record<string, unknown>>;
  /** Without one, the answer is text. */
  output?: Schema<Output>;
  /** These four default to the config's, or for a subagent to its parent's. */
  model?: string;
  modelProvider?: string;
  effort?: string;
  sandbox?: SandboxMode;
}

export interface Agent<Output = string, Context = unknown> {
  readonly tools: ReadonlyMap<string, Tool<Context>>;
  readonly output: OutputFormat<Output>;
  readonly checks: Checks<never, Context>;
  readonly effort: string | undefined;
  /** What it sets above config.toml. */
  readonly config: Record<string, unknown>;
  /** As a start, resume, fork or spawn takes them. */
  readonly settings: Pick<AgentDefinition<Output, Context>, "model" | "modelProvider" | "sandbox"> & {
    baseInstructions?: string;
    dynamicTools: DynamicFunction[];
  };
}

/** An agent whose context has been given, so that its type no longer matters. */
export type AnyAgent<Output = unknown> = Agent<Output, never>;

const TEXT: OutputFormat<string> = { jsonSchema: null, decode: async (answer) => answer };

export async function runCheck(
  { checks }: AnyAgent,
  name: keyof Checks<never, never>,
  subject: unknown,
  context: unknown,
): Promise<void> {
  const refusal = `${name} refused the ${name.slice("check".length).toLowerCase()}`;
  let verdict: unknown;
  try {
    verdict = await checks[name]?.(subject as never, context as never);
  } catch (cause) {
    throw new HeddleError("check_failed", `${refusal}: ${messageOf(cause)}`, { cause });
  }
  if (verdict === false) throw new HeddleError("check_failed", `${refusal}.`);
}

export function tool<Arguments, Context = unknown>(definition: ToolDefinition<Arguments, Context>): Tool<Context> {
  checkOptions("tool", definition);
  const { description, needsApproval = false, run } = definition;
  const inputSchema = jsonSchemaOf(definition.input, "A tool's input");
  if (inputSchema.type !== "object") throw invalidParams("A tool's input must be an object: wrap it in z.object().");
  return {
    description,
    inputSchema,
    mayNeedApproval: needsApproval !== false,
    async parse(args) {
      const input = await parse(definition.input, args, "Its arguments are not valid");
      return {
        input,
        needsApproval: async (context) =>
          typeof needsApproval === "function" ? needsApproval(input, context) : needsApproval,
        async run(context) {
          const result = await run(input, context);
          return typeof result === "string" ? result : (JSON.stringify(result) ?? "");
        },
      };
    },
  };
}

export function agent<Output = string, Context = unknown>(
  definition: AgentDefinition<Output, Context>,
): Agent<Output, Context> {
  const { instructions, output, model, modelProvider, effort, sandbox, builtInTools, mcpServers } = definition;
  if (typeof instructions !== "string") throw invalidParams("An agent needs `instructions`, as a string.");
  checkOptions("agent", definition);
  const { checkInput, checkCall, checkOutput } = definition;
  const tools = new Map(Object.entries(definition.tools ?? {}));
  const dynamicTools = Array.from(tools, ([name, { description, inputSchema, mayNeedApproval }]): DynamicFunction => {
    return { type: "function", name, description, inputSchema, ...(mayNeedApproval && { needsApproval: true }) };
  });
  checkDynamicTools(dynamicTools);
  return {
    tools,
    output: output ? outputFormat(output) : (TEXT as OutputFormat<Output>),
    checks: { checkInput, checkCall, checkOutput },
    effort,
    config: {
      ...(builtInTools && { "heddle.built_in_tools": builtInTools }),
      ...(mcpServers && { mcp_servers: mcpServers }),
    },
    settings: { baseInstructions: instructions, dynamicTools, model, modelProvider, sandbox },
  };
}
