// A link to one MCP server that opens at its first use, and again after the server has died.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { ErrorCode, McpError } from "@modelcontextprotocol/sdk/types.js";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/sdk/validation/ajv";
import type { Launcher } from "../../environment/local/process/launcher.ts";
import { HeddleError, messageOf } from "../../protocol/errors.ts";
import type { McpServerConfig } from "../../protocol/runtime.ts";
import { HEDDLE_VERSION } from "../../protocol/version.ts";
import { redact } from "../../support/redact.ts";
import { HttpTransport, isSessionGone } from "./http-transport.ts";
import type { ServerTransport } from "./server-transport.ts";
import { StdioTransport } from "./stdio-transport.ts";

/** Without it, each client would build an ajv of its own. */
const jsonSchemaValidator = new AjvJsonSchemaValidator();

interface Link {
  transport: ServerTransport;
  client: Client;
  ready: Promise<void>;
}

function reasonOf(error: unknown, transport: ServerTransport | undefined, timeoutSetting: string): string {
  if (transport?.lost) return transport.lost;
  if (error instanceof McpError && error.code === ErrorCode.RequestTimeout) {
    return `it timed out. Raise its ${timeoutSetting} if it needs longer.`;
  }
  // fetch says only "fetch failed", and keeps the reason in the cause.
  return error instanceof Error && error.cause ? `${error.message} (${messageOf(error.cause)})` : messageOf(error);
}

export class Connection {
  readonly #launcher: Launcher;
  readonly #config: McpServerConfig;
  #link: Link | null = null;
  #closed = false;
  /** Settles when every link given up so far has ended. */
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
    let link: Link | undefined;
    let started = false;
    try {
      link = this.#open();
      await link.ready;
      started = true;
      return await work(link.client);
    } catch (error) {
      const expired = started && isSessionGone(error);
      if (link && (expired || !started)) this.#drop(link);
      if (expired && mayRepeat) return this.use(work, timeoutSetting, false);
      const reason = this.#closed
        ? "it was shut down"
        : reasonOf(error, link?.transport, started ? timeoutSetting : "startup_timeout_sec");
      const message = `The MCP server ${this.#config.name} ${started ? "failed" : "failed to start"}: ${reason}`;
      throw new HeddleError("internal", redact(message, link?.transport.secrets ?? []));
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    if (this.#link) this.#drop(this.#link);
    await this.#ended;
  }

  #open(): Link {
    if (this.#closed) throw new Error("closed");
    if (this.#link) return this.#link;
    const { transport: config, startupTimeoutMs: timeout } = this.#config;
    const transport = config.type === "stdio" ? new StdioTransport(this.#launcher, config) : new HttpTransport(config);
    const client = new Client({ name: "heddle", version: HEDDLE_VERSION }, { jsonSchemaValidator });
    // The SDK times the first half of the handshake only.
    const deadline = setTimeout(() => this.#drop(link), timeout + 1).unref();
    const ready = client.connect(transport, { timeout }).finally(() => clearTimeout(deadline));
    const link = { transport, client, ready };
    client.onclose = (): void => this.#drop(link);
    this.#link = link;
    return link;
  }

  /** Also closes a transport whose server has died, which ends whatever that server left running. */
  #drop(link: Link): void {
    if (this.#link !== link) return;
    this.#link = null;
    this.#ended = Promise.all([this.#ended, link.transport.close()]).then(() => undefined);
  }
}
