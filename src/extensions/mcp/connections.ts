// Hands out connections: one to each holder, or for a `shared` server one to all, closed when its last holder releases it.
import type { Launcher } from "../../environment/local/process/launcher.ts";
import type { McpServerConfig } from "../../protocol/runtime.ts";
import { McpConnection } from "./connection.ts";

export interface ConnectionHandle {
  connection: McpConnection;
  /** Call it once. It never rejects. */
  release(): Promise<void>;
}

/** Configs with the same key reach the same server, whatever their filters and timeouts. */
export const keyOf = ({ name, transport, shared }: McpServerConfig): string =>
  JSON.stringify([name, transport, shared]);

export class Connections {
  readonly #launcher: Launcher;
  readonly #shared = new Map<string, { connection: McpConnection; holders: number }>();
  readonly #all = new Set<McpConnection>();

  constructor(launcher: Launcher) {
    this.#launcher = launcher;
  }

  acquire(config: McpServerConfig): ConnectionHandle {
    const key = config.shared ? keyOf(config) : "";
    const entry = this.#shared.get(key) ?? { connection: new McpConnection(this.#launcher, config), holders: 0 };
    const { connection } = entry;
    entry.holders++;
    if (config.shared) this.#shared.set(key, entry);
    this.#all.add(connection);
    const release = async (): Promise<void> => {
      if (--entry.holders > 0) return;
      this.#shared.delete(key);
      await connection.close();
      this.#all.delete(connection);
    };
    return { connection, release };
  }

  async close(): Promise<void> {
    await Promise.all([...this.#all].map((connection) => connection.close()));
  }
}
