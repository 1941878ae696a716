// Asks a server what it offers.
import {
  type Client,
  METHOD_NOT_FOUND,
  ProtocolError,
  type StandardSchemaV1Sync,
  specTypeSchemas,
} from "@modelcontextprotocol/client";
import * as z from "zod";
import { describeIssues, HeddleError, invalidParams } from "../../protocol/errors.ts";
import { sanitizeJson } from "../../protocol/json-limits.ts";
import type { McpServerConfig } from "../../protocol/runtime.ts";
import { logError } from "../../support/log.ts";
import { ListedTool, type Listing } from "./listed.ts";

const MAX_PAGES = 1000;
const MAX_ENTRIES = 10_000;
const ENTRY_LIMITS = { maxChars: 2 ** 20 };

const METHODS = { tools: "tools/list", resources: "resources/list", resourceTemplates: "resources/templates/list" };
type Kind = keyof typeof METHODS;

const Page = z.looseObject({ nextCursor: z.string().nullish() });
const Named = z.object({ name: z.string().max(200) });

/** The SDK's own list methods would refuse a whole page for one odd entry. */
async function allPages(client: Client, kind: Kind, deadlineMs: number): Promise<unknown[]> {
  const entries: unknown[] = [];
  let cursor: string | undefined;
  for (let pages = 0; pages < MAX_PAGES; pages++) {
    const timeout = Math.max(1, deadlineMs - Date.now());
    const { nextCursor, [kind]: page } = await client.request({ method: METHODS[kind], params: { cursor } }, Page, {
      timeout,
    });
    if (!Array.isArray(page)) throw new Error(`its answer to ${METHODS[kind]} holds no list of ${kind}`);
    if (entries.length + page.length > MAX_ENTRIES) break;
    entries.push(...page);
    if (!nextCursor) return entries;
    cursor = nextCursor;
  }
  throw new Error(`it lists more than ${MAX_ENTRIES} ${kind}, or more than ${MAX_PAGES} pages of them`);
}

function noneIfUnsupported(error: unknown): never[] {
  if (error instanceof ProtocolError && error.code === METHOD_NOT_FOUND) return [];
  throw error;
}

function checked<Entry>(schema: StandardSchemaV1Sync<unknown, Entry>, entry: unknown): Entry {
  const result = schema["~standard"].validate(sanitizeJson(entry, ENTRY_LIMITS));
  if (result.issues) throw invalidParams(describeIssues(result as never));
  return result.value;
}

export async function list(client: Client, config: McpServerConfig, withResources: boolean): Promise<Listing> {
  const deadlineMs = Date.now() + config.startupTimeoutMs;

  /** An entry that cannot be used is logged and left out. */
  async function usable<Entry>(kind: Kind, schema: StandardSchemaV1Sync<unknown, Entry>): Promise<Entry[]> {
    const entries = await allPages(client, kind, deadlineMs).catch(noneIfUnsupported);
    return entries.flatMap((entry, index) => {
      try {
        return [checked(schema, entry)];
      } catch (error) {
        if (!(error instanceof HeddleError)) throw error;
        const name = Named.safeParse(entry).data?.name ?? `entry ${index + 1}`;
        logError(`Leaving out ${name} of the ${kind} of the MCP server ${config.name}`, error);
        return [];
      }
    });
  }

  const { serverInfo, capabilities } = sanitizeJson({
    serverInfo: client.getServerVersion(),
    capabilities: client.getServerCapabilities(),
  });
  const hasResources = withResources && capabilities?.resources;
  const [tools, resources, resourceTemplates] = await Promise.all([
    usable("tools", ListedTool as StandardSchemaV1Sync<unknown, ListedTool>),
    hasResources ? usable("resources", specTypeSchemas.Resource) : [],
    hasResources ? usable("resourceTemplates", specTypeSchemas.ResourceTemplate) : [],
  ]);
  const offers = tools
    .filter(({ execution }) => execution?.taskSupport !== "required")
    .map(({ name, description, inputSchema, annotations }) => ({
      server: config.name,
      name,
      description: description ?? "",
      inputSchema,
      readOnly: annotations?.readOnlyHint === true,
    }));
  return { serverInfo, capabilities, tools, offers, resources, resourceTemplates };
}

export const isEnabled = ({ enabledTools, disabledTools }: McpServerConfig, tool: string): boolean =>
  (enabledTools?.includes(tool) ?? true) && !disabledTools.includes(tool);
