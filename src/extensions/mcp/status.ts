// The rows of `mcpServerStatus/list`.
import type { Resource, ResourceTemplateType, ServerCapabilities } from "@modelcontextprotocol/client";
import type { McpServerConfig } from "../../protocol/runtime.ts";
import type { Listed, ListedTool } from "./listed.ts";
import { isEnabled } from "./listing.ts";

export interface McpServerStatus {
  name: string;
  environmentId: null;
  runtimeStatus: null;
  pluginId: null;
  httpOrigin: string | null;
  serverInfo: {
    name: string;
    version: string;
    title: string | null;
    description: string | null;
    icons: unknown[] | null;
    websiteUrl: string | null;
  } | null;
  serverCapabilities: ServerCapabilities | null;
  toolListMeta: null;
  tools: Record<string, ListedTool>;
  toolsError: string | null;
  resources: Resource[];
  resourceTemplates: ResourceTemplateType[];
  authStatus: "unsupported" | "bearerToken";
}

export function statusOf(config: McpServerConfig, { listing, error }: Listed): McpServerStatus {
  const http = config.transport.type === "http" ? config.transport : null;
  const tools = listing?.tools.filter(({ name }) => isEnabled(config, name)) ?? [];
  const info = listing?.serverInfo;
  return {
    name: config.name,
    environmentId: null,
    runtimeStatus: null,
    pluginId: null,
    httpOrigin: http && URL.canParse(http.url) ? new URL(http.url).origin : null,
    serverInfo: info ? { title: null, description: null, icons: null, websiteUrl: null, ...info } : null,
    serverCapabilities: listing?.capabilities ?? null,
    toolListMeta: null,
    tools: Object.fromEntries(tools.map((tool) => [tool.name, tool])),
    toolsError: error,
    resources: listing?.resources ?? [],
    resourceTemplates: listing?.resourceTemplates ?? [],
    authStatus: http?.bearerTokenEnvVar ? "bearerToken" : "unsupported",
  };
}
