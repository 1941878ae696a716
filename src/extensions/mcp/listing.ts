// Asks a server what it offers.
import type { Client } from "@modelcontextprotocol/sdk/client/index.js";
import {
  ErrorCode,
  ListToolsResultSchema,
  McpError,
  type Resource,
  type ResourceTemplate,
  type Tool,
} from "@modelcontextprotocol/sdk/types.js";
import type { McpServerConfig } from "../../protocol/runtime.ts";
import type { Listing } from "./listed.ts";

const MAX_PAGES = 1000;
const MAX_ENTRIES = 10_000;

async function allPages<Key extends string, Entry>(
  key: Key,
  page: (params: { cursor?: string }) => Promise<Record<Key, Entry[]> & { nextCursor?: string }>,
): Promise<Entry[]> {
  const entries: Entry[] = [];
  let cursor: string | undefined;
  for (let pages = 0; pages < MAX_PAGES; pages++) {
    const result = await page({ cursor });
    if (entries.length + result[key].length > MAX_ENTRIES) break;
    entries.push(...result[key]);
    cursor = result.nextCursor;
    if (!cursor) return entries;
  }
  throw new Error(`it lists more than ${MAX_ENTRIES} ${key}, or more than ${MAX_PAGES} pages of them`);
}

function noneIfUnsupported(error: unknown): never[] {
  if (error instanceof McpError && error.code === ErrorCode.MethodNotFound) return [];
  throw error;
}

export async function list(client: Client, config: McpServerConfig, withResources: boolean): Promise<Listing> {
  const deadlineMs = Date.now() + config.startupTimeoutMs;
  const inTime = (): { timeout: number } => ({ timeout: Math.max(1, deadlineMs - Date.now()) });
  const capabilities = client.getServerCapabilities();
  const hasResources = withResources && capabilities?.resources;
  const [tools, resources, resourceTemplates] = await Promise.all([
    // `listTools` would also compile each tool's output schema, and keep it.
    allPages<"tools", Tool>("tools", (params) =>
      client.request({ method: "tools/list", params }, ListToolsResultSchema, inTime()),
    ).catch(noneIfUnsupported),
    hasResources
      ? allPages<"resources", Resource>("resources", (params) => client.listResources(params, inTime())).catch(
          noneIfUnsupported,
        )
      : [],
    hasResources
      ? allPages<"resourceTemplates", ResourceTemplate>("resourceTemplates", (params) =>
          client.listResourceTemplates(params, inTime()),
        ).catch(noneIfUnsupported)
      : [],
  ]);
  const offers = tools
    .filter(({ execution }) => execution?.taskSupport !== "required")
    .map(({ name, description = "", inputSchema, annotations }) => ({
      server: config.name,
      name,
      description,
      inputSchema,
      readOnly: annotations?.readOnlyHint === true,
    }));
  return { serverInfo: client.getServerVersion(), capabilities, tools, offers, resources, resourceTemplates };
}

export const isEnabled = ({ enabledTools, disabledTools }: McpServerConfig, tool: string): boolean =>
  (enabledTools?.includes(tool) ?? true) && !disabledTools.includes(tool);
