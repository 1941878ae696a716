import type { Socket } from "node:net";
import type { WebSocket } from "ws";
import type { Transport } from "../../../actors/clients/connection.ts";
import { logError } from "../../support/log.ts";
import { keepHeartbeat } from "./heartbeat.ts";
import { OUTBOX_LIMITS, Outbox, type OutboxLimits } from "./outbox.ts";

export interface SocketLimits extends Partial<OutboxLimits> {
  heartbeatMs?: number;
}

interface Receiver {
  receive(line: string): void;
}

/** What a socket needs of a server. A relay to a server elsewhere has it too. */
export interface Served<Client extends Receiver = Receiver> {
  readonly home: string;
  readonly isServing: boolean;
  connect(transport: Transport, hangUp: () => void): Client;
  disconnect(connection: Client): void;
}

export interface SocketClient {
  readonly closed: Promise<void>;
  /** Answers its open requests, sends what is waiting, and says goodbye. */
  close(): Promise<void>;
}

const GOING_AWAY = 1001;
/** How long a client can hold up a shutdown. */
const GOODBYE_TIMEOUT_MS = 5000;

/** Serves an accepted WebSocket as one connection, with one JSON message a frame. `socket` is the one beneath it. */
export function serveWebSocket(
  server: Served,
  webSocket: WebSocket,
  socket: Socket,
  { heartbeatMs, ...limits }: SocketLimits = {},
): SocketClient {
  const outbox = new Outbox(webSocket, socket, { ...OUTBOX_LIMITS, ...limits }, (why) => {
    logError("Dropped a socket client", why);
    webSocket.terminate();
  });
  const connection = server.connect(outbox, () => webSocket.terminate());
  keepHeartbeat(webSocket, socket, heartbeatMs);
  webSocket.on("message", (data) => connection.receive(data.toString()));
  // An oversized or malformed frame. The library closes the socket, with the code that says which.
  webSocket.on("error", (error) => logError("Closed a socket client", error.message));
  const closed = new Promise((resolve) => webSocket.once("close", resolve)).then(() => server.disconnect(connection));
  return {
    closed,
    async close() {
      const deadline = setTimeout(() => webSocket.terminate(), GOODBYE_TIMEOUT_MS);
      server.disconnect(connection);
      await outbox.flushed();
      webSocket.close(GOING_AWAY, "The server is shutting down.");
      await closed;
      clearTimeout(deadline);
    },
  };
}
