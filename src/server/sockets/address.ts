import { BlockList, isIP } from "node:net";
import { join, resolve } from "node:path";
import { invalidRequest } from "../../protocol/errors.ts";

export type Address = { path: string } | { host: string; port: number };

const UNIX = "unix://";
const DEFAULT_PORTS: Record<string, number> = { "ws:": 80, "wss:": 443 };

const loopback = new BlockList();
loopback.addSubnet("127.0.0.0", 8);
loopback.addAddress("::1", "ipv6");

export const isLoopback = (host: string): boolean =>
  host === "localhost" || loopback.check(host, isIP(host) === 6 ? "ipv6" : "ipv4");

/** A URL's host name, without the brackets of an IPv6 address. */
export const hostOf = ({ hostname }: URL): string => hostname.replace(/^\[|\]$/g, "");

/** `unix://` alone means the home's own socket. */
export function parseAddress(url: string, home: string): Address {
  if (url.startsWith(UNIX)) return { path: resolve(url.slice(UNIX.length) || join(home, "heddle.sock")) };
  const parsed = URL.parse(url);
  const defaultPort = parsed && DEFAULT_PORTS[parsed.protocol];
  if (!defaultPort) throw invalidRequest(`${url} is not a socket's address. Use ws://HOST:PORT or unix://PATH.`);
  return { host: hostOf(parsed), port: Number(parsed.port || defaultPort) };
}

export const urlOf = (address: Address): string =>
  "path" in address
    ? UNIX + address.path
    : `ws://${isIP(address.host) === 6 ? `[${address.host}]` : address.host}:${address.port}`;
