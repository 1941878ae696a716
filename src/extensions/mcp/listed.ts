// What a server was found to offer. The package's declarations reach this file, so it names no client or transport.
import type { Implementation, Resource, ResourceTemplateType, ServerCapabilities } from "@modelcontextprotocol/client";
import * as z from "zod";
import type { McpToolInfo } from "./offer.ts";

/** Looser than the specification, which real servers stray from: `{}` and `true` are schemas too. */
export const ListedTool = z.looseObject({
  name: z.string().min(1),
  title: z.string().nullish(),
  description: z.string().nullish(),
  inputSchema: z.looseObject({ type: z.literal("object").default("object") }).prefault({}),
  annotations: z.looseObject({ readOnlyHint: z.unknown().optional() }).nullish(),
  execution: z.looseObject({ taskSupport: z.unknown().optional() }).nullish(),
});
export type ListedTool = z.output<typeof ListedTool>;

export interface Listing {
  serverInfo: Implementation | undefined;
  capabilities: ServerCapabilities | undefined;
  tools: ListedTool[];
  /** The tools that Heddle can call, as every thread is given them. */
  offers: McpToolInfo[];
  resources: Resource[];
  resourceTemplates: ResourceTemplateType[];
}

export type Listed = { listing: Listing; error: null } | { listing: null; error: string };
