// One pool of keep-alive connections for each origin, direct or through the environment's proxy.
import { Agent, request } from "node:http";
import type { Socket } from "node:net";
import { getProxyForUrl } from "proxy-from-env";
import { finalFailure } from "./failures.ts";
import { spareSockets } from "./sockets.ts";

export interface Route {
  agent: Agent;
  request: typeof request;
}

// `timeout` closes idle connections only. Their number is bounded by `makeRoom`.
const POOLING = { keepAlive: true, maxFreeSockets: Number.POSITIVE_INFINITY, timeout: 30_000 };

const routes = new Map<string, Promise<Route>>();
const agents: Agent[] = [];

async function proxyAgent(url: URL, proxy: string): Promise<Agent> {
  if (!/^https?:/.test(proxy) || !URL.canParse(proxy)) {
    throw finalFailure("The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY must be an http:// or https:// URL.");
  }
  if (url.protocol === "http:") return new (await import("http-proxy-agent")).HttpProxyAgent(proxy, POOLING);
  return new (await import("https-proxy-agent")).HttpsProxyAgent(proxy, POOLING);
}

async function openRoute(url: URL, proxy: string): Promise<Route> {
  const client = url.protocol === "https:" ? await import("node:https") : { Agent, request };
  const agent = proxy ? await proxyAgent(url, proxy) : new client.Agent(POOLING);
  agents.push(agent);
  return { agent, request: client.request };
}

export function routeTo(url: URL): Promise<Route> {
  const proxy = getProxyForUrl(url.origin);
  const key = `${url.origin} ${proxy}`;
  const route = routes.get(key) ?? openRoute(url, proxy);
  routes.set(key, route);
  return route;
}

const idleSockets = (agent: Agent): Socket[] =>
  Object.values(agent.freeSockets).flatMap((sockets) => sockets?.filter(({ destroyed }) => !destroyed) ?? []);

/** Idle connections hold descriptors too, so those to other origins give way to a new one. */
export function makeRoom({ agent }: Route): void {
  if (agents.length === 1 || Object.keys(agent.freeSockets).length > 0) return;
  for (const socket of agents.flatMap(idleSockets).slice(Math.max(0, spareSockets()))) socket.destroy();
}

export function dropIdleSockets({ agent }: Route): void {
  for (const socket of idleSockets(agent)) socket.destroy();
}
