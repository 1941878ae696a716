// The process's one MCP hub, which is loaded only if a server is configured.
import type { Launcher } from "../../src/environment/local/process/launcher.ts";
import type { McpHub } from "../../src/extensions/mcp/hub.ts";

export class McpServices {
  /** How many reloads there have been. A thread that has seen fewer must read its servers again. */
  reloads = 0;
  readonly #launcher: () => Promise<Launcher>;
  #hub: Promise<McpHub> | undefined;

  constructor(launcher: () => Promise<Launcher>) {
    this.#launcher = launcher;
  }

  hub(): Promise<McpHub> {
    this.#hub ??= import("../../src/extensions/mcp/hub.ts").then(
      async ({ McpHub }) => new McpHub(await this.#launcher()),
    );
    return this.#hub;
  }

  async invalidate(): Promise<void> {
    this.reloads++;
    (await this.#hub)?.invalidate();
  }

  async release(sessionId: string): Promise<void> {
    await (await this.#hub)?.release(sessionId);
  }

  async close(): Promise<void> {
    await (await this.#hub)?.close();
  }
}
