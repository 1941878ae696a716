// Agents and tools: defined once, checked at once, and run any number of times.
import { checkDynamicTools, type DynamicFunction } from "../protocol/dynamic-tools.ts";
import { invalidParams } from "../protocol/errors.ts";
import type { SandboxMode } from "../protocol/sandbox-mode.ts";
import { type OutputFormat, outputFormat } from "./output-format.ts";
import type { Run, RunOptions } from "./run.ts";
import { type JsonNode, jsonSchemaOf, parse, type Schema } from "./schema.ts";

export interface SpawnOptions extends RunOptions {
  /** The start of its name in the tree: lowercase letters, digits and underscores. */
  name?: string;
  cwd?: string;
  workspace?: "shared" | "worktree";
  /** For it and its descendants together. */
  tokenBudget?: number;
  /** Whether it starts with its parent's history. By default it starts with none. */
  inheritHistory?: boolean;
}

export interface ToolContext {
  /** The thread whose model made the call. */
  threadId: string;
  /** Aborts when the calling turn is interrupted or fails, or the connection closes. */
  signal: AbortSignal;
  /** Runs an agent as a subagent of the caller. It is interrupted when `signal` aborts. */
  spawn<Output>(agent: Agent<Output>, task: string, options?: SpawnOptions): Run<Output>;
}

export interface ToolDefinition<Input> {
  description: string;
  input: Schema<Input>;
  /** The model is given a string as it is, any other value as JSON, and the message of whatever is thrown. */
  run(input: Input, context: ToolContext): unknown;
}

export interface Tool {
  readonly description: string;
  readonly inputSchema: JsonNode;
  /** Checks the arguments, runs the function, and returns the text that the model is given. */
  call(args: unknown, context: ToolContext): Promise<string>;
}

export interface AgentDefinition<Output> {
  /** Its system prompt, in place of Heddle's own. */
  instructions: string;
  tools?: Record<string, Tool>;
  /** Without one, the answer is text. */
  output?: Schema<Output>;
  /** These four default to the config's, or for a subagent to its parent's. */
  model?: string;
  modelProvider?: string;
  effort?: string;
  sandbox?: SandboxMode;
}

export interface Agent<Output = string> {
  readonly tools: ReadonlyMap<string, Tool>;
  readonly output: OutputFormat<Output>;
  readonly effort: string | undefined;
  /** As a start, resume, fork or spawn takes them. */
  readonly settings: Pick<AgentDefinition<Output>, "model" | "modelProvider" | "sandbox"> & {
    baseInstructions: string;
    dynamicTools: DynamicFunction[];
  };
}

const TEXT: OutputFormat<string> = { jsonSchema: null, decode: async (answer) => answer };

export function tool<Input>({ description, input, run }: ToolDefinition<Input>): Tool {
  const inputSchema = jsonSchemaOf(input, "A tool's input");
  if (inputSchema.type !== "object") throw invalidParams("A tool's input must be an object: wrap it in z.object().");
  return {
    description,
    inputSchema,
    async call(args, context) {
      const result = await run(await parse(input, args, "Its arguments are not valid"), context);
      return typeof result === "string" ? result : (JSON.stringify(result) ?? "");
    },
  };
}

export function agent<Output = string>(definition: AgentDefinition<Output>): Agent<Output> {
  const { instructions, output, model, modelProvider, effort, sandbox } = definition;
  if (typeof instructions !== "string") throw invalidParams("An agent needs `instructions`, as a string.");
  const tools = new Map(Object.entries(definition.tools ?? {}));
  const dynamicTools = Array.from(tools, ([name, { description, inputSchema }]): DynamicFunction => {
    return { type: "function", name, description, inputSchema };
  });
  checkDynamicTools(dynamicTools);
  return {
    tools,
    output: output ? outputFormat(output) : (TEXT as OutputFormat<Output>),
    effort,
    settings: { baseInstructions: instructions, dynamicTools, model, modelProvider, sandbox },
  };
}
