// What a server was found to offer. The package's declarations reach this file, so it names no client or transport.
import type {
  Implementation,
  Resource,
  ResourceTemplate,
  ServerCapabilities,
  Tool,
} from "@modelcontextprotocol/sdk/types.js";
import type { McpToolInfo } from "./offer.ts";

export interface Listing {
  serverInfo: Implementation | undefined;
  capabilities: ServerCapabilities | undefined;
  tools: Tool[];
  /** The tools that Heddle can call, as every thread is given them. */
  offers: McpToolInfo[];
  resources: Resource[];
  resourceTemplates: ResourceTemplate[];
}

export type Listed = { listing: Listing; error: null } | { listing: null; error: string };
