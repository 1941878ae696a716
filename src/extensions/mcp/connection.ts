// A connection to one MCP server that opens at its first use, and again after the server has died.
import { Client, SdkError, SdkErrorCode } from "@modelcontextprotocol/client";
import type { Launcher } from "../../environment/local/process/launcher.ts";
import { HeddleError, messageOf } from "../../protocol/errors.ts";
import type { McpServerConfig } from "../../protocol/runtime.ts";
import { HEDDLE_VERSION } from "../../protocol/version.ts";
import { redact } from "../../support/redact.ts";
import { HttpTransport, isSessionGone } from "./http-transport.ts";
import type { ServerTransport } from "./server-transport.ts";
import { StdioTransport } from "./stdio-transport.ts";

interface OpenClient {
  transport: ServerTransport;
  client: Client;
  ready: Promise<void>;
}

function reasonOf(error: unknown, transport: ServerTransport | undefined, timeoutSetting: string): string {
  if (transport?.lost) return transport.lost;
  if (error instanceof SdkError && error.code === SdkErrorCode.RequestTimeout) {
    return `it timed out. Raise its ${timeoutSetting} if it needs longer.`;
  }
  // fetch says only "fetch failed", and keeps the reason in the cause.
  return error instanceof Error && error.cause ? `${error.message} (${messageOf(error.cause)})` : messageOf(error);
}

export class McpConnection {
  readonly #launcher: Launcher;
  readonly #config: McpServerConfig;
  #current: OpenClient | null = null;
  #closed = false;
  /** Settles when every client given up so far has ended. */
  #ended: Promise<unknown> = Promise.resolve();

  constructor(launcher: Launcher, config: McpServerConfig) {
    this.#launcher = launcher;
    this.#config = config;
  }

  /** `timeoutSetting` is the config key that a message names if `work` times out. */
  async use<Result>(
    work: (client: Client) => Promise<Result>,
    timeoutSetting: string,
    mayRepeat = true,
  ): Promise<Result> {
    let opened: OpenClient | undefined;
    let started = false;
    try {
      opened = this.#open();
      await opened.ready;
      started = true;
      return await work(opened.client);
    } catch (error) {
      const expired = started && isSessionGone(error);
      if (opened && (expired || !started)) this.#drop(opened);
      if (expired && mayRepeat) return this.use(work, timeoutSetting, false);
      const reason = this.#closed
        ? "it was shut down"
        : reasonOf(error, opened?.transport, started ? timeoutSetting : "startup_timeout_sec");
      const message = `The MCP server ${this.#config.name} ${started ? "failed" : "failed to start"}: ${reason}`;
      throw new HeddleError("internal", redact(message, opened?.transport.secrets ?? []).toWellFormed());
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    if (this.#current) this.#drop(this.#current);
    await this.#ended;
  }

  #open(): OpenClient {
    if (this.#closed) throw new Error("closed");
    if (this.#current) return this.#current;
    const { transport: config, startupTimeoutMs: timeout } = this.#config;
    const transport = config.type === "stdio" ? new StdioTransport(this.#launcher, config) : new HttpTransport(config);
    const client = new Client({ name: "heddle", version: HEDDLE_VERSION });
    // The SDK times the first half of the handshake only.
    const deadline = setTimeout(() => this.#drop(opened), timeout + 1).unref();
    const ready = client.connect(transport, { timeout }).finally(() => clearTimeout(deadline));
    const opened = { transport, client, ready };
    client.onclose = (): void => this.#drop(opened);
    this.#current = opened;
    return opened;
  }

  /** Also closes a transport whose server has died, which ends whatever that server left running. */
  #drop(opened: OpenClient): void {
    if (this.#current !== opened) return;
    this.#current = null;
    this.#ended = Promise.all([this.#ended, opened.transport.close()]).then(() => undefined);
  }
}
