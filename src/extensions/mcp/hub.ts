// Every thread's MCP servers. Arguments and results are plain data, so they can cross to a worker.
import { specTypeSchemas } from "@modelcontextprotocol/client";
import type { Launcher } from "../../environment/local/process/launcher.ts";
import { isObject } from "../../model/json.ts";
import { HeddleError, invalidParams, invalidRequest, shuttingDown } from "../../protocol/errors.ts";
import type { McpToolResult } from "../../protocol/items.ts";
import { sanitizeJson } from "../../protocol/json-limits.ts";
import type { McpServerConfig } from "../../protocol/runtime.ts";
import { Catalogue } from "./catalogue.ts";
import { type ConnectionHandle, Connections, keyOf } from "./connections.ts";
import { isEnabled } from "./listing.ts";
import type { McpToolInfo } from "./offer.ts";
import { type McpServerStatus, statusOf } from "./status.ts";

export interface McpStartupStatus {
  name: string;
  status: "starting" | "ready" | "failed";
  error: string | null;
}

/** One server as one thread has it. */
interface Attachment {
  config: McpServerConfig;
  handle: ConnectionHandle;
  /** Null until the server has been listed, and for as long as that fails. */
  offers: McpToolInfo[] | null;
}

interface ThreadServers {
  attachments: Map<string, Attachment>;
  /** Settles when the newest `attach` has listed its servers. */
  listed: Promise<unknown>;
  calls: Map<string, AbortController>;
}

export class McpHub {
  readonly #connections: Connections;
  readonly #catalogue: Catalogue;
  readonly #threads = new Map<string, ThreadServers>();
  #closed = false;

  constructor(launcher: Launcher) {
    this.#connections = new Connections(launcher);
    this.#catalogue = new Catalogue(this.#connections);
  }

  /** Sets or replaces a thread's servers. When two calls overlap, both return the tools of the later one. */
  async attach(
    threadId: string,
    servers: McpServerConfig[],
    onStatus: (params: McpStartupStatus) => void,
  ): Promise<McpToolInfo[]> {
    if (this.#closed) throw shuttingDown();
    const known = this.#threads.get(threadId);
    const thread: ThreadServers = known ?? { attachments: new Map(), listed: Promise.resolve(), calls: new Map() };
    this.#threads.set(threadId, thread);
    this.#replace(thread, servers);
    const listings = [...thread.attachments.values()].map((attachment) => this.#list(thread, attachment, onStatus));
    thread.listed = Promise.allSettled(listings);
    try {
      await Promise.all(listings);
    } catch (error) {
      if (!known && this.#threads.get(threadId) === thread) await this.release(threadId);
      throw error;
    }
    for (let awaited: unknown; awaited !== thread.listed; ) {
      awaited = thread.listed;
      await awaited;
    }
    return [...thread.attachments.values()].flatMap(
      ({ config, offers }) => offers?.filter(({ name }) => isEnabled(config, name)) ?? [],
    );
  }

  async call(
    threadId: string,
    server: string,
    tool: string,
    args: unknown,
    callId: string,
  ): Promise<McpToolResult & { isError: boolean }> {
    const thread = this.#threads.get(threadId);
    const attachment = thread?.attachments.get(server);
    if (!thread || !attachment) throw invalidRequest(`This thread has no MCP server named ${server}.`);
    const { config, handle } = attachment;
    if (!isEnabled(config, tool))
      throw invalidRequest(`The tool ${tool} of the MCP server ${server} is disabled in the config.`);
    const input = args ?? {};
    if (!isObject(input)) throw invalidParams("The arguments of an MCP tool must be a JSON object.");

    const request = { method: "tools/call", params: { name: tool, arguments: input } };
    const controller = new AbortController();
    const options = { signal: controller.signal, timeout: config.toolTimeoutMs };
    const cancelled = new Promise<never>((_, reject) => {
      controller.signal.onabort = (): void =>
        reject(new HeddleError("turn_interrupted", "The MCP call was cancelled."));
    });
    thread.calls.set(callId, controller);
    try {
      const called = handle.connection.use(
        async (client) => sanitizeJson(await client.request(request, specTypeSchemas.CallToolResult, options)),
        "tool_timeout_sec",
      );
      // The race ends a call whose server is still starting.
      const {
        content,
        structuredContent = null,
        _meta = null,
        isError = false,
      } = await Promise.race([cancelled, called]);
      return { content, structuredContent, _meta, isError };
    } finally {
      thread.calls.delete(callId);
    }
  }

  cancel(threadId: string, callId: string): void {
    this.#threads.get(threadId)?.calls.get(callId)?.abort();
  }

  /** Cancels the thread's calls, and resolves when the processes that only it used have ended. */
  async release(threadId: string): Promise<void> {
    const thread = this.#threads.get(threadId);
    if (!thread) return;
    this.#threads.delete(threadId);
    for (const call of thread.calls.values()) call.abort();
    await this.#replace(thread, []);
  }

  /** Makes the next `attach` list each server again. */
  invalidate(): void {
    this.#catalogue.clear();
  }

  status(servers: McpServerConfig[]): Promise<McpServerStatus[]> {
    return Promise.all(servers.map(async (config) => statusOf(config, await this.#catalogue.get(config, true))));
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#catalogue.close();
    await Promise.all([...[...this.#threads.keys()].map((id) => this.release(id)), this.#connections.close()]);
  }

  /** Takes effect at once; the promise waits for the dropped servers to end. */
  #replace(thread: ThreadServers, servers: McpServerConfig[]): Promise<unknown> {
    const dropped = thread.attachments;
    thread.attachments = new Map();
    for (const config of servers) {
      const old = dropped.get(config.name);
      const kept = old && keyOf(old.config) === keyOf(config) ? old : undefined;
      if (kept) dropped.delete(config.name);
      thread.attachments.set(config.name, {
        config,
        handle: kept?.handle ?? this.#connections.acquire(config),
        offers: kept?.offers ?? null,
      });
    }
    return Promise.all([...dropped.values()].map(({ handle }) => handle.release()));
  }

  async #list(
    thread: ThreadServers,
    attachment: Attachment,
    onStatus: (params: McpStartupStatus) => void,
  ): Promise<void> {
    const { name, required } = attachment.config;
    const isNew = attachment.offers === null;
    if (isNew) onStatus({ name, status: "starting", error: null });
    const { listing, error } = await this.#catalogue.get(attachment.config);
    // A server that is already serving keeps its tools if listing it again fails.
    if (listing) attachment.offers = listing.offers;
    if (!isNew) return;
    if (thread.attachments.get(name) === attachment) onStatus({ name, status: listing ? "ready" : "failed", error });
    if (error !== null && required)
      throw new HeddleError("internal", `A required MCP server is not available. ${error}`);
  }
}
