import { HeddleError } from "../protocol/errors.ts";
import type { Server } from "../server/server.ts";
import { type Channel, RpcClient } from "./rpc-client.ts";

/** A client of a server in this process. It takes the same way through the method table as any other. */
export function connectLocally(server: Server): Channel {
  const rpc = new RpcClient((line) => connection.receive(line));
  const connection = server.connect({
    // Not at once: a listener that throws, or sends a request, must not do so in the middle of the server's own step.
    write: (lines) =>
      queueMicrotask(() => {
        for (const line of lines.trimEnd().split("\n")) rpc.receive(line);
      }),
    drained: () => undefined,
  });
  return {
    rpc,
    async close() {
      server.disconnect(connection);
      rpc.close(new HeddleError("disconnected", "The connection has been closed."));
    },
  };
}
