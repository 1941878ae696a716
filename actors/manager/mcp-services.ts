// The process's one MCP hub, which is loaded only if a server is configured, and reloads that reach starting threads.
import type { McpHub } from "../../src/extensions/mcp/hub.ts";
import type { McpToolInfo } from "../../src/extensions/mcp/offer.ts";
import { messageOf } from "../../src/protocol/errors.ts";
import type { McpServerConfig } from "../../src/protocol/runtime.ts";
import { ignore } from "../../src/support/deferred.ts";
import type { LiveThread } from "./live-thread.ts";
import type { Manager } from "./manager.ts";
import type { SessionLink } from "./session-link.ts";

/** Stands for a start in flight, which a reload cannot reach through the registry. */
export interface StartMark {
  invalidated: boolean;
}

export class McpServices {
  readonly marks = new Set<StartMark>();
  readonly #manager: Manager;
  #hub: Promise<McpHub> | undefined;

  constructor(manager: Manager) {
    this.#manager = manager;
  }

  hub(): Promise<McpHub> {
    this.#hub ??= import("../../src/extensions/mcp/hub.ts").then(
      async ({ McpHub }) => new McpHub(await this.#manager.launcher()),
    );
    return this.#hub;
  }

  markStart(): StartMark {
    const mark = { invalidated: false };
    this.marks.add(mark);
    return mark;
  }

  unmark(mark: StartMark): void {
    this.marks.delete(mark);
  }

  async attach(link: SessionLink, servers: McpServerConfig[]): Promise<McpToolInfo[]> {
    const hub = await this.hub();
    if (link.failure !== undefined) return [];
    return hub.attach(link.id, servers, (status) => {
      // A required server reports before its thread exists, so its status waits until the start has been answered.
      const notify = (): void => this.#manager.clients.notify(link.thread, "mcpServer/startupStatus/updated", status);
      link.registered.then(() => setImmediate(notify), ignore);
    });
  }

  async release(owner: string): Promise<void> {
    await (await this.#hub)?.release(owner);
  }

  async reload(): Promise<void> {
    for (const mark of this.marks) mark.invalidated = true;
    (await this.#hub)?.invalidate();
    for (const thread of this.#manager.threads.values()) await this.refresh(thread);
  }

  async refresh(thread: LiveThread): Promise<void> {
    if (thread.options.internal) return;
    try {
      const { settings, runtime } = thread.config;
      const mcpServers = await this.#manager.configs.mcpServers(settings);
      if (mcpServers.length + runtime.mcpServers.length === 0) return;
      thread.config = { ...thread.config, runtime: { ...thread.config.runtime, mcpServers } };
      thread.session?.commands.cast("setMcpServers", mcpServers);
    } catch (error) {
      this.#manager.clients.notify(thread, "warning", {
        message: `This thread keeps its MCP servers: ${messageOf(error)}`,
      });
    }
  }

  async close(): Promise<void> {
    await (await this.#hub)?.close();
  }
}
