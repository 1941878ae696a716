// A server elsewhere, made to look like one in this process. Its token stays here, and never reaches the page.

import type { WebSocket } from "ws";
import type { Transport } from "../../actors/clients/connection.ts";
import { dial, type SocketOptions } from "../client/socket-channel.ts";
import type { Served } from "../server/sockets/serve-web-socket.ts";
import { ignore } from "../support/deferred.ts";
import { logIfBug } from "../support/log.ts";

export type RemoteSocket = SocketOptions & { url: string };

/** A page sends `initialize` and waits, so only a client that misbehaves gets near this. */
const MAX_EARLY_MESSAGES = 16;

/** Joins one connection of the page to one of the remote server. When either ends, so does the other. */
class ProxiedConnection {
  readonly #early: string[] = [];
  readonly #hangUp: () => void;
  #upstream: WebSocket | undefined;

  constructor(socket: RemoteSocket | undefined, transport: Transport, hangUp: () => void) {
    this.#hangUp = hangUp;
    this.#open(socket, transport).catch((error: unknown) => {
      logIfBug(error);
      hangUp();
    });
  }

  receive(line: string): void {
    const upstream = this.#upstream;
    if (upstream && upstream.readyState !== upstream.CONNECTING) upstream.send(line);
    else if (this.#early.push(line) > MAX_EARLY_MESSAGES) this.#hangUp();
  }

  close(): void {
    this.#upstream?.terminate();
  }

  async #open(socket: RemoteSocket | undefined, transport: Transport): Promise<void> {
    if (!socket) return this.#hangUp();
    const upstream = dial(socket.url, socket).on("error", ignore).on("close", this.#hangUp);
    this.#upstream = upstream;
    upstream.on("message", (data) => transport.write(`${data}\n`));
    upstream.on("open", () => {
      for (const line of this.#early.splice(0)) upstream.send(line);
    });
  }
}

/** `locate` is asked for each connection, so the server may move, or be away for a while. */
export const remoteServer = (locate: () => RemoteSocket | undefined): Served<ProxiedConnection> => ({
  // A listener reads the home only for its default socket and token, and the dashboard's uses neither.
  home: "",
  isServing: true,
  connect: (transport, hangUp) => new ProxiedConnection(locate(), transport, hangUp),
  disconnect: (connection) => connection.close(),
});
