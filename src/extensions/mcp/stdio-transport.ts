// The SDK's own stdio transport spawns directly. This one uses the launcher, so a server cannot outlive Heddle.
import { deserializeMessage, type JSONRPCMessage } from "@modelcontextprotocol/client";
import type { Launcher, ProcessHandle } from "../../environment/local/process/launcher.ts";
import { jsonLine } from "../../protocol/json-lines.ts";
import type { McpServerConfig } from "../../protocol/runtime.ts";
import { LineReader } from "../../support/line-reader.ts";
import { MAX_MESSAGE_BYTES, type ServerTransport, tooLargeResponse, withinGrace } from "./server-transport.ts";

type StdioConfig = Extract<McpServerConfig["transport"], { type: "stdio" }>;

const INHERITED = ["HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"];
const STDERR_TAIL_CHARS = 1000;
// A response has three fields, so its id lies at one end of it or the other, perhaps beside `jsonrpc`.
const LEADING_ID =
  /^\s*\{(?:\s*"jsonrpc"[^,]*,)?\s*"id"\s*:\s*"?(\d+)"?\s*,(?:\s*"jsonrpc"[^,]*,)?\s*"(?:result|error)"/;
const TRAILING_ID = /\}\s*,(?:\s*"jsonrpc"[^,]*,)?\s*"id"\s*:\s*"?(\d+)"?\s*(?:,\s*"jsonrpc"[^,]*)?\}\s*$/;

const variables = (names: readonly string[]): Record<string, string> =>
  Object.fromEntries(names.flatMap((name) => (process.env[name] === undefined ? [] : [[name, process.env[name]]])));

export class StdioTransport implements ServerTransport {
  onmessage?: (message: JSONRPCMessage) => void;
  onclose?: () => void;
  lost: string | null = null;
  readonly secrets: string[];
  readonly #process: ProcessHandle;
  readonly #lines = new LineReader(MAX_MESSAGE_BYTES, (head, tail) => this.#failRequestOf(head, tail));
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
      const stderr = this.#stderr.trim();
      this.lost ??= error ?? `it exited with code ${code}${stderr && `: ${stderr}`}`;
      this.onclose?.();
    });
  }

  /** Does not wait for the write, which a server that reads nothing would hold up past any timeout. */
  async send(message: JSONRPCMessage): Promise<void> {
    void this.#process.write(jsonLine(message));
  }

  async close(): Promise<void> {
    this.#process.endInput();
    await withinGrace(this.#process.exit);
    await this.#process.kill();
  }

  #read(data: Buffer): void {
    for (const line of this.#lines.read(data)) {
      try {
        if (line) this.onmessage?.(deserializeMessage(line));
      } catch {
        // Many servers print a banner or a log among their messages.
      }
    }
  }

  /** An overlong line that is no response, such as a log, is dropped. */
  #failRequestOf(head: string, tail: string): void {
    const id = (LEADING_ID.exec(head) ?? TRAILING_ID.exec(tail))?.[1];
    if (id !== undefined) this.onmessage?.(tooLargeResponse(Number(id)));
  }
}
