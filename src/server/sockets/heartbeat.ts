import type { Socket } from "node:net";
import type { WebSocket } from "ws";

export const HEARTBEAT_MS = 30_000;

/** A peer that loses power or its route sends no goodbye. This hangs up when a ping gets nothing in a whole interval. */
export function keepHeartbeat(webSocket: WebSocket, socket: Socket, intervalMs = HEARTBEAT_MS): void {
  let bytesAtPing = -1;
  const beat = (): void => {
    if (socket.bytesRead === bytesAtPing) webSocket.terminate();
    else webSocket.ping();
    bytesAtPing = socket.bytesRead;
  };
  // Timers run before sockets are read. After a busy spell, an answer that is waiting must be seen first.
  const timer = setInterval(() => setImmediate(beat), intervalMs).unref();
  webSocket.once("close", () => clearInterval(timer));
}
