// The SDK's own stdio transport spawns directly. This one uses the launcher, so a server cannot outlive Heddle.
import { ReadBuffer, serializeMessage } from "@modelcontextprotocol/sdk/shared/stdio.js";
import type { JSONRPCMessage } from "@modelcontextprotocol/sdk/types.js";
import type { Launcher, ProcessHandle } from "../../environment/local/process/launcher.ts";
import type { McpServerConfig } from "../../protocol/runtime.ts";
import { MAX_MESSAGE_BYTES, type ServerTransport, withinGrace } from "./server-transport.ts";

type StdioConfig = Extract<McpServerConfig["transport"], { type: "stdio" }>;

const INHERITED = ["HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"];
const STDERR_TAIL_CHARS = 1000;

const variables = (names: readonly string[]): Record<string, string> =>
  Object.fromEntries(names.flatMap((name) => (process.env[name] === undefined ? [] : [[name, process.env[name]]])));

export class StdioTransport implements ServerTransport {
  onmessage?: (message: JSONRPCMessage) => void;
  onclose?: () => void;
  lost: string | null = null;
  readonly secrets: string[];
  readonly #process: ProcessHandle;
  readonly #buffer = new ReadBuffer({ maxBufferSize: MAX_MESSAGE_BYTES });
  #stderr = "";

  constructor(launcher: Launcher, { command, args, cwd, env, envVars }: StdioConfig) {
    const given = { ...variables(envVars), ...env };
    this.secrets = Object.values(given);
    this.#process = launcher.spawn(
      { command, args, cwd, env: { ...variables(INHERITED), ...given } },
      {
        onStdout: (data) => this.#read(data),
        onStderr: (data) => {
          this.#stderr = (this.#stderr + data.toString()).slice(-STDERR_TAIL_CHARS);
        },
      },
    );
  }

  async start(): Promise<void> {
    void this.#process.exit.then(({ code, error }) => {
      const lastWords = this.#stderr.trim();
      this.lost ??= error ?? `it exited with code ${code}${lastWords && `: ${lastWords}`}`;
      this.onclose?.();
    });
  }

  /** Does not wait for the write, which a server that reads nothing would hold up past any timeout. */
  async send(message: JSONRPCMessage): Promise<void> {
    void this.#process.write(serializeMessage(message));
  }

  async close(): Promise<void> {
    this.#process.endInput();
    await withinGrace(this.#process.exit);
    await this.#process.kill();
  }

  #read(data: Buffer): void {
    if (this.lost) return;
    try {
      this.#buffer.append(data);
    } catch {
      this.lost = `it sent a message of more than ${MAX_MESSAGE_BYTES} bytes`;
      void this.#process.kill();
    }
    for (;;) {
      try {
        const message = this.#buffer.readMessage();
        if (!message) return;
        this.onmessage?.(message);
      } catch {
        // Many servers print a banner or a log among their messages. The line has been consumed.
      }
    }
  }
}
