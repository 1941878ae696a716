// A built-in tool is one definition: what it takes, how it is described, and what it does.
import * as z from "zod";
import type { Environment } from "../environment/environment.ts";
import type { CallItem, FunctionSpec, TextGrammar, ToolOutput, ToolSpec } from "../protocol/model-items.ts";
import type { AgentAccess } from "./agent-access.ts";
import { parseArguments } from "./arguments.ts";
import type { CallContext } from "./types.ts";
import type { RunningCommands } from "./workspace/running-commands.ts";

export interface ToolContext extends CallContext {
  readonly callId: string;
  readonly commands: RunningCommands;
  readonly agents: AgentAccess;
  /** Rejects if the thread has none. */
  environment(): Promise<Environment>;
  /** Runs `work` just before the turn's end is announced, however it ends. */
  beforeTurnEnds(work: () => void): void;
}

interface Definition<Input extends z.ZodObject> {
  name: string;
  description: string;
  input: Input;
  /** With this the tool takes bare text, which arrives as the field `input`. */
  grammar?: TextGrammar;
  /** A HeddleError goes to the model. Anything else that it throws is a bug. */
  run(input: z.output<Input>, context: ToolContext): ToolOutput | Promise<ToolOutput>;
}

export interface Tool extends Omit<Definition<z.ZodObject>, "run"> {
  call(item: CallItem, context: ToolContext): Promise<ToolOutput>;
}

/** Models write null for an argument that they mean to leave out. */
const withoutNulls = (value: unknown): unknown =>
  typeof value === "object" && value !== null && !Array.isArray(value)
    ? Object.fromEntries(Object.entries(value).filter(([, field]) => field !== null))
    : value;

export function defineTool<Input extends z.ZodObject>({ run, ...offered }: Definition<Input>): Tool {
  const input = z.preprocess(withoutNulls, offered.input);
  return { ...offered, call: async (item, context) => run(parseArguments(item, input), context) };
}

export function functionSpecOf({ name, description, input }: Tool): FunctionSpec {
  const { $schema: _, ...parameters } = z.toJSONSchema(input, { io: "input" });
  return { type: "function", name, description, parameters, strict: false };
}

export const specOf = (tool: Tool): ToolSpec =>
  tool.grammar
    ? { type: "custom", name: tool.name, description: tool.description, format: tool.grammar }
    : functionSpecOf(tool);
