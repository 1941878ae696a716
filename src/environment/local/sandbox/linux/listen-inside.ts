// Gets listening sockets from a sandbox's loopback, for its proxy. A short-lived Node process enters the sandbox's
// network namespace, and nothing else of it, listens there, and hands the sockets over.
import { spawn } from "node:child_process";
import type { Server } from "node:net";
import { PROXY_PORTS, type ProxyProtocol } from "../../process/messages.ts";
import { JOIN_NETWORK_PROGRAM } from "./init-program.ts";

const LISTEN = `for (const [protocol, port] of Object.entries(${JSON.stringify(PROXY_PORTS)})) {
  const server = net.createServer().listen(port, "127.0.0.1", () => process.send(protocol, server, () => server.close()));
}`;

/** `network` is a descriptor of the namespace. */
export function listenInside(
  perl: string,
  network: number,
  take: (protocol: ProxyProtocol, listener: Server) => void,
): Promise<void> {
  const { promise, resolve, reject } = Promise.withResolvers<void>();
  const helper = spawn(perl, ["-e", JOIN_NETWORK_PROGRAM, process.execPath, "-e", LISTEN], {
    cwd: "/",
    env: {},
    stdio: ["ignore", "ignore", "pipe", "ipc", "ignore", network],
  });
  let errors = "";
  let taken = 0;
  helper.stderr?.on("data", (data: Buffer) => {
    errors += data;
  });
  helper.on("message", (protocol: ProxyProtocol, listener: Server) => {
    taken++;
    take(protocol, listener);
  });
  helper.once("error", reject).once("close", () => {
    if (taken === Object.keys(PROXY_PORTS).length) resolve();
    else reject(new Error(`its proxy could not listen. ${errors.trim()}`));
  });
  return promise;
}
