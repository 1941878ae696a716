// One thread's HTTP and SOCKS proxy. Its listening sockets lie on the loopback of the thread's sandbox, which has no
// other way out. Each command has a password of its own, so that a question or a refusal finds its command.
import { randomUUID } from "node:crypto";
import { createServer, type IncomingHttpHeaders, type IncomingMessage, request, type ServerResponse } from "node:http";
import type { Server, Socket } from "node:net";
import { type Duplex, pipeline } from "node:stream";
import { Socks5Server } from "@pondwader/socks5-server";
import { LRUCache } from "lru-cache";
import { ignore } from "../../../support/deferred.ts";
import { logError } from "../../../support/log.ts";
import type { NetworkRequest } from "../../network.ts";
import { PROXY_PORTS, type ProxyProtocol } from "../process/messages.ts";
import { type Grant, openPassage, type Passage } from "./gate.ts";
import { namesLoopback } from "./host-rules.ts";

/** For each protocol. Each connection takes two of the server's descriptors. */
const MAX_CONNECTIONS = 256;
const MAX_GRANTS = 256;
const HOP_BY_HOP = [
  "connection",
  "keep-alive",
  "proxy-authenticate",
  "proxy-authorization",
  "proxy-connection",
  "te",
  "upgrade",
];
const HTTP_VARIABLES = [
  "HTTP_PROXY",
  "HTTPS_PROXY",
  "npm_config_proxy",
  "npm_config_https_proxy",
  "YARN_HTTP_PROXY",
  "YARN_HTTPS_PROXY",
  "PIP_PROXY",
];

interface Reply {
  status: number;
  headers: Record<string, string>;
  body: string;
}

const endToEnd = (headers: IncomingHttpHeaders): IncomingHttpHeaders =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_BY_HOP.includes(name)));

function join(near: Duplex, far: Socket): void {
  if (near.destroyed) far.destroy();
  // A client may finish writing and still wait for the answer.
  near.allowHalfOpen = true;
  pipeline(near, far, ignore);
  pipeline(far, near, ignore);
  near.once("close", () => far.destroySoon());
}

export class NetworkProxy {
  readonly #grants = new LRUCache<string, Grant>({ max: MAX_GRANTS });
  /** For a program that sends no password. It gets what the newest command may reach, with nobody asked or told. */
  #anonymous: Grant | null = null;
  readonly #sockets = new Set<Socket>();
  readonly #http = createServer({ requestTimeout: 0 })
    .on("request", (req, res) => this.#guard(req.socket, this.#forward(req, res)))
    .on("connect", (req, socket, head) => this.#guard(socket, this.#tunnel(req, socket, head)));
  readonly #socks = new Socks5Server()
    .setAuthHandler(({ password }) => this.#grants.has(password))
    .setRulesetValidator(async (connection) => {
      const { password = "", destAddress: host, destPort: port, socket } = connection;
      const grant = this.#grants.get(password);
      const opening = grant && openPassage(grant, { host, port, protocol: "socks5Tcp" }, null);
      connection.metadata = (opening && (await this.#guard(socket, opening))) ?? { refused: "denied" };
      return !("refused" in connection.metadata);
    })
    .setConnectionHandler(({ socket, metadata }, reply) => {
      const passage: Passage = metadata;
      socket.on("error", ignore);
      reply("socket" in passage ? "REQUEST_GRANTED" : "HOST_UNREACHABLE");
      if ("socket" in passage) join(socket, passage.socket);
    });

  /** Admits a command, and returns the variables that lead its programs here. */
  admit(grant: Grant): Record<string, string> {
    const password = randomUUID();
    this.#grants.set(password, grant);
    this.#anonymous = { lists: grant.lists };
    const url = (scheme: string, port: number): string => `${scheme}://heddle:${password}@127.0.0.1:${port}`;
    const exempt = namesLoopback(grant.lists) ? "" : "localhost,127.0.0.1,::1";
    const variables = {
      ...Object.fromEntries(HTTP_VARIABLES.map((name) => [name, url("http", PROXY_PORTS.http)])),
      ALL_PROXY: url("socks5h", PROXY_PORTS.socks),
      NO_PROXY: exempt,
    };
    const lowerCase = Object.entries(variables).flatMap(([name, value]) =>
      /^(HTTPS?|ALL|NO)_/.test(name) ? [[name.toLowerCase(), value]] : [],
    );
    return { ...variables, ...Object.fromEntries(lowerCase), npm_config_noproxy: exempt, NODE_USE_ENV_PROXY: "1" };
  }

  /** The thread's new commands have no list, and so no business here. */
  refuseAnonymous(): void {
    this.#anonymous = null;
  }

  /** Serves a listening socket until the caller closes it. */
  serve(listener: Server, protocol: ProxyProtocol): void {
    listener.maxConnections = MAX_CONNECTIONS;
    listener.on("error", (error) => logError("A sandbox's proxy could not accept a connection", error));
    listener.on("connection", (socket) => {
      this.#sockets.add(socket);
      socket
        .setNoDelay()
        .on("error", ignore)
        .once("close", () => this.#sockets.delete(socket));
      if (protocol === "http") this.#http.emit("connection", socket);
      else this.#socks._handleConnection(socket);
    });
  }

  close(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  /** A bug costs its connection, not the worker. */
  #guard<Result>(socket: Duplex, work: Promise<Result>): Promise<Result | undefined> {
    return work.catch((error: unknown) => {
      logError("A sandbox's proxy failed", error);
      return void socket.destroy();
    });
  }

  /** Returns the connection, or what to answer in its place. */
  async #open(req: IncomingMessage, url: URL | null, protocol: NetworkRequest["protocol"]): Promise<Socket | Reply> {
    if (url?.protocol !== "http:")
      return { status: 400, headers: {}, body: "This proxy takes http:// URLs and CONNECT.\n" };
    const credentials = Buffer.from(req.headers["proxy-authorization"]?.replace(/^Basic /i, "") ?? "", "base64");
    const own = this.#grants.get(credentials.toString().split(":")[1] ?? "");
    const grant = own ?? this.#anonymous;
    const [host, port] = [url.hostname, Number(url.port || 80)];
    const method = protocol === "http" ? (req.method ?? null) : null;
    const passage: Passage = grant ? await openPassage(grant, { host, port, protocol }, method) : { refused: "denied" };
    if ("socket" in passage) return passage.socket;
    if ("failed" in passage) return { status: 502, headers: {}, body: `${passage.failed}\n` };
    const body = JSON.stringify({ host, port, reason: passage.refused });
    const headers = { "content-type": "application/json", "x-proxy-error": passage.refused };
    // git sends its password only once it is asked for it.
    return own
      ? { status: 403, headers, body }
      : { status: 407, headers: { ...headers, "proxy-authenticate": 'Basic realm="heddle"' }, body };
  }

  async #forward(req: IncomingMessage, res: ServerResponse): Promise<void> {
    const url = URL.parse(req.url ?? "");
    const far = await this.#open(req, url, "http");
    if ("status" in far) return void res.writeHead(far.status, far.headers).end(far.body);
    if (res.destroyed) return void far.destroy();
    res.once("close", () => far.destroy());
    // The host that was checked is the one that is named, whatever the program's own header says.
    const headers = { ...endToEnd(req.headers), host: url?.host };
    const onward = request({
      createConnection: () => far,
      method: req.method,
      path: `${url?.pathname}${url?.search}`,
      headers,
    });
    onward.once("response", (answer) => {
      const { statusCode = 0 } = answer;
      if (statusCode < 100) return void res.destroy();
      pipeline(answer, res.writeHead(statusCode, endToEnd(answer.headers)), ignore);
    });
    req.pipe(onward.on("error", () => res.destroy()));
  }

  async #tunnel(req: IncomingMessage, socket: Duplex, head: Buffer): Promise<void> {
    const far = await this.#open(req, URL.parse(`http://${req.url}`), "https");
    if ("status" in far) {
      const headers = { ...far.headers, "content-length": Buffer.byteLength(far.body), connection: "close" };
      const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
      socket.resume().end(`HTTP/1.1 ${far.status} Refused\r\n${lines.join("")}\r\n${far.body}`);
      return;
    }
    socket.write("HTTP/1.1 200 Connection established\r\n\r\n");
    far.write(head);
    join(socket, far);
  }
}
