// The socket transport: WebSocket over TCP or a unix socket, for any number of clients.
import { once } from "node:events";
import { createServer, type Server as HttpServer, type RequestListener, STATUS_CODES } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import { WebSocketServer } from "ws";
import { invalidRequest, messageOf } from "../../protocol/errors.ts";
import { MAX_MESSAGE_BYTES } from "../../protocol/json-limits.ts";
import { ignore } from "../../support/deferred.ts";
import { logError } from "../../support/log.ts";
import { type Address, isLoopback, parseAddress, urlOf } from "./address.ts";
import { checkOrigin, checkToken, type Refusal } from "./guard.ts";
import { type Served, type SocketClient, type SocketLimits, serveWebSocket } from "./serve-web-socket.ts";
import { digestOf, homeToken } from "./tokens.ts";
import { listenPrivately } from "./unix-socket.ts";

export interface ListenOptions {
  /** By default a loopback port takes the home's token, a unix socket needs none, and any other address is refused. */
  token?: string;
  /** In place of `token`: its SHA-256 digest, in hex. */
  tokenSha256?: string;
  /** Answers plain HTTP requests other than the health checks. Their Origin has been checked; their token has not. */
  onRequest?: RequestListener;
  /** Admits pages that this listener served. They send the token as `?token=`. */
  allowOwnOrigin?: boolean;
  limits?: SocketLimits;
}

export interface Listener {
  /** With the real port, if 0 was asked for. */
  readonly url: string;
  /** Undefined if none is needed, or if only its digest was given. */
  readonly token: string | undefined;
  /** Hangs up on every client. Close the server first if they should hear how their turns end. */
  close(): Promise<void>;
}

const MAX_SOCKETS = 4096;

function credentialsFor(address: Address, home: string, options: ListenOptions): { token?: string; digest?: Buffer } {
  const { token, tokenSha256 } = options;
  if (token === "") throw invalidRequest("The token is empty.");
  if (token) return { token, digest: digestOf(token) };
  if (tokenSha256 !== undefined) {
    if (!/^[\da-f]{64}$/i.test(tokenSha256)) throw invalidRequest("A token's SHA-256 digest must be 64 hex digits.");
    return { digest: Buffer.from(tokenSha256, "hex") };
  }
  if ("path" in address) return {};
  if (isLoopback(address.host)) return credentialsFor(address, home, { token: homeToken(home) });
  throw invalidRequest(
    `Listening on ${urlOf(address)}, beyond loopback, needs a token of your own: ` +
      "add --ws-auth capability-token --ws-token-file PATH.",
  );
}

async function bind(http: HttpServer, address: Address): Promise<{ url: string; unbind(): void }> {
  try {
    if ("path" in address) return { url: urlOf(address), unbind: await listenPrivately(http, address.path) };
    await once(http.listen(address), "listening");
    const { address: host, port } = http.address() as AddressInfo;
    return { url: urlOf({ host, port }), unbind: ignore };
  } catch (cause) {
    http.close();
    const isTaken = (cause as NodeJS.ErrnoException).code === "EADDRINUSE";
    const why = isTaken ? "the port is taken. Choose another, or 0 for any that is free." : messageOf(cause);
    throw invalidRequest(`Cannot listen on ${urlOf(address)}: ${why}`);
  }
}

function refuseUpgrade(socket: Socket, { status, reason }: Refusal): void {
  const head = [`HTTP/1.1 ${status} ${STATUS_CODES[status]}`, "Connection: close", `Content-Length: ${reason.length}`];
  if (status === 401) head.push("WWW-Authenticate: Bearer");
  socket.on("error", ignore).end(`${head.join("\r\n")}\r\n\r\n${reason}`, () => socket.destroy());
}

/** Serves `server` at `ws://HOST:PORT` or `unix://PATH`. */
export async function listen(server: Served, url: string, options: ListenOptions = {}): Promise<Listener> {
  if (/^wss:/i.test(url)) throw invalidRequest("Heddle does not serve TLS. Listen on ws://, behind a proxy that does.");
  const { onRequest, allowOwnOrigin = false, limits } = options;
  const address = parseAddress(url, server.home);
  const { token, digest } = credentialsFor(address, server.home, options);
  const upgrades = new WebSocketServer({ noServer: true, clientTracking: false, maxPayload: MAX_MESSAGE_BYTES });
  const clients = new Set<SocketClient>();

  const http = createServer((request, response) => {
    const refusal = checkOrigin(request, allowOwnOrigin);
    const path = request.url?.split("?")[0];
    if (refusal) response.writeHead(refusal.status).end(refusal.reason);
    else if (path === "/healthz") response.end();
    else if (path === "/readyz") response.writeHead(server.isServing ? 200 : 503).end();
    else if (onRequest) onRequest(request, response);
    else response.writeHead(426, { upgrade: "websocket" }).end("Connect with a WebSocket.");
  });
  http.maxConnections = MAX_SOCKETS;
  http.on("upgrade", (request, socket: Socket, head) => {
    const refusal = checkOrigin(request, allowOwnOrigin) ?? (digest && checkToken(request, digest, allowOwnOrigin));
    if (refusal) return refuseUpgrade(socket, refusal);
    upgrades.handleUpgrade(request, socket, head, (webSocket) => {
      const client = serveWebSocket(server, webSocket, socket, limits);
      clients.add(client);
      void client.closed.then(() => clients.delete(client));
    });
  });

  const bound = await bind(http, address);
  http.on("error", (error) => logError("Cannot accept a client", error.message));
  return {
    url: bound.url,
    token,
    async close() {
      bound.unbind();
      http.close().closeAllConnections();
      await Promise.all(Array.from(clients, (client) => client.close()));
    },
  };
}
