// Tools that a client defines for a thread and runs itself.
import * as z from "zod";
import { invalidRequest } from "./errors.ts";

const DynamicFunction = z.object({
  type: z.literal("function").default("function"),
  name: z.string(),
  description: z.string(),
  inputSchema: z.unknown(),
  deferLoading: z.boolean().optional(),
});
export type DynamicFunction = z.output<typeof DynamicFunction>;

export const DynamicTool = z.union([
  z.object({
    type: z.literal("namespace"),
    name: z.string(),
    description: z.string(),
    tools: z.array(DynamicFunction),
  }),
  DynamicFunction,
]);
export type DynamicTool = z.output<typeof DynamicTool>;

const MAX_NAME_LENGTH = 128;
const RESERVED_NAMESPACES = new Set([
  "agents",
  "api_tool",
  "browser",
  "collaboration",
  "computer",
  "container",
  "file_search",
  "functions",
  "image_gen",
  "multi_tool_use",
  "python",
  "python_user_visible",
  "submodel_delegator",
  "terminal",
  "tool_search",
  "web",
]);

const InputSchema = z.looseObject({
  type: z
    .unknown()
    .refine((type) => type !== "null")
    .optional(),
});

function checkNames(kind: string, named: readonly { name: string }[]): void {
  const seen = new Set<string>();
  for (const { name } of named) {
    if (name === "") throw invalidRequest(`dynamic ${kind} name must not be empty`);
    if (name.length > MAX_NAME_LENGTH) {
      throw invalidRequest(`dynamic ${kind} name must have at most ${MAX_NAME_LENGTH} characters: ${name}`);
    }
    if (!/^[\w-]+$/.test(name)) throw invalidRequest(`dynamic ${kind} name must match [a-zA-Z0-9_-]+: ${name}`);
    if (name === "mcp" || name.startsWith("mcp__")) throw invalidRequest(`dynamic ${kind} name is reserved: ${name}`);
    if (seen.has(name)) throw invalidRequest(`duplicate dynamic ${kind} name: ${name}`);
    seen.add(name);
  }
}

function checkFunctions(tools: readonly DynamicFunction[]): void {
  checkNames("tool", tools);
  const odd = tools.find(({ inputSchema }) => !InputSchema.safeParse(inputSchema).success);
  if (odd) throw invalidRequest(`dynamic tool ${odd.name} needs a JSON Schema for an object as its input schema`);
}

/** Throws for a tool list that a model would refuse, or could not call without ambiguity. */
export function checkDynamicTools(tools: readonly DynamicTool[]): void {
  const functions = tools.filter((tool) => tool.type === "function");
  const namespaces = tools.filter((tool) => tool.type === "namespace");
  checkFunctions(functions);
  const deferred = functions.find((tool) => tool.deferLoading);
  if (deferred) throw invalidRequest(`deferred dynamic tool must be in a namespace: ${deferred.name}`);
  checkNames("namespace", namespaces);
  for (const { name, tools: members } of namespaces) {
    if (RESERVED_NAMESPACES.has(name)) throw invalidRequest(`dynamic namespace name is reserved: ${name}`);
    if (members.length === 0) throw invalidRequest(`dynamic namespace ${name} must hold at least one tool`);
    checkFunctions(members);
  }
}
