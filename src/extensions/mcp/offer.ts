// How MCP tools are named to a model. Sessions import this file, so it must not import the SDK.
import { MAX_NAME_LENGTH, uniqueNames } from "../../model/names.ts";
import type { JsonSchema, ToolSpec } from "../../protocol/model-items.ts";

export interface McpToolInfo {
  server: string;
  name: string;
  description: string;
  inputSchema: JsonSchema;
  readOnly: boolean;
}

interface Namespace {
  name: string;
  server: string;
  /** By the name that the model knows. */
  tools: Map<string, McpToolInfo>;
}

const identifier = (name: string): string => name.replace(/\W/g, "_");

function namespacesOf(tools: readonly McpToolInfo[]): Namespace[] {
  const namespaceName = uniqueNames(MAX_NAME_LENGTH);
  return [...new Set(tools.map(({ server }) => server))].map((server) => {
    const toolName = uniqueNames(MAX_NAME_LENGTH);
    const own = tools.filter((tool) => tool.server === server);
    const name = namespaceName(`mcp__${identifier(server)}`);
    return { name, server, tools: new Map(own.map((tool) => [toolName(identifier(tool.name)), tool])) };
  });
}

export const mcpToolSpecs = (tools: readonly McpToolInfo[]): ToolSpec[] =>
  namespacesOf(tools).map((namespace) => ({
    type: "namespace",
    name: namespace.name,
    description: `Tools of the MCP server ${namespace.server}.`,
    tools: [...namespace.tools].map(([name, { description, inputSchema }]) => ({
      type: "function",
      name,
      description,
      // OpenAI refuses an object schema without `properties`.
      parameters: { properties: {}, ...inputSchema },
      strict: false,
    })),
  }));

/** Finds a tool by the name that it was offered under, or else by its own. */
export function findMcpTool(
  tools: readonly McpToolInfo[],
  namespace: string | undefined,
  name: string,
): McpToolInfo | undefined {
  const offered = namespacesOf(tools).find((candidate) => candidate.name === namespace)?.tools;
  return offered?.get(name) ?? [...(offered?.values() ?? [])].find((tool) => tool.name === name);
}
