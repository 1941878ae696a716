import { once } from "node:events";
import { existsSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import { connect } from "node:net";
import { type ClientOptions, WebSocket } from "ws";
import { resolveHome } from "../config/home.ts";
import { HeddleError, messageOf } from "../protocol/errors.ts";
import { isLoopback, parseAddress } from "../server/sockets/address.ts";
import { keepHeartbeat } from "../server/sockets/heartbeat.ts";
import { homeTokenFile, readTokenFile } from "../server/sockets/tokens.ts";
import { type Channel, RpcClient } from "./rpc-client.ts";

export interface SocketOptions {
  /** By default, and for a loopback address only, the one kept in the home. */
  token?: string;
  home?: string;
}

const HANDSHAKE_TIMEOUT_MS = 10_000;
const NORMAL_CLOSURE = 1000;
const MESSAGE_TOO_BIG = 1009;

export function dial(url: string, { token, home: givenHome }: SocketOptions): WebSocket {
  const home = resolveHome(givenHome);
  const address = parseAddress(url, home);
  const mayUseHomeToken = "host" in address && isLoopback(address.host) && existsSync(homeTokenFile(home));
  const bearer = token ?? (mayUseHomeToken ? readTokenFile(homeTokenFile(home)) : undefined);
  const options: ClientOptions = {
    headers: bearer === undefined ? {} : { authorization: `Bearer ${bearer}` },
    handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
    perMessageDeflate: false,
    // A reply can hold a thread's whole history. This is about the longest string that Node can make.
    maxPayload: 500 << 20,
  };
  if ("host" in address) return new WebSocket(url, options);
  return new WebSocket("ws://localhost/rpc", { ...options, createConnection: () => connect(address.path) });
}

/** A client of the server at `ws://HOST:PORT`, `wss://HOST:PORT` or `unix://PATH`. */
export async function connectSocket(url: string, options: SocketOptions = {}): Promise<Channel> {
  const webSocket = dial(url, options);
  const rpc = new RpcClient((line) => webSocket.send(line.slice(0, -1)));
  let failure: unknown;
  webSocket.on("error", (error) => {
    failure ??= error;
  });
  webSocket.once("upgrade", ({ socket }: IncomingMessage) => keepHeartbeat(webSocket, socket));
  webSocket.on("message", (data) => rpc.receive(data.toString()));
  const closed = new Promise<void>((resolve) => {
    webSocket.once("close", (code, reason) => {
      const why = code === MESSAGE_TOO_BIG ? "A message was too large." : messageOf(failure ?? reason);
      rpc.close(new HeddleError("disconnected", `The connection to ${url} has closed. ${why}`.trimEnd()));
      resolve();
    });
  });

  await once(webSocket, "open").catch((cause: unknown) => {
    const why = messageOf(cause).endsWith("response: 401")
      ? "the token is missing or wrong. Give the one that the server was started with."
      : `${messageOf(cause)}. Is \`heddle app-server --listen\` running there?`;
    throw new HeddleError("disconnected", `Cannot connect to ${url}: ${why}`, { cause });
  });
  return {
    rpc,
    close() {
      webSocket.close(NORMAL_CLOSURE);
      return closed;
    },
  };
}
