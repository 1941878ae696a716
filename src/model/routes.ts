// One pool of keep-alive connections for each origin, direct or through the environment's proxy.
import { Agent, request } from "node:http";
import type { Socket } from "node:net";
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

const variable = (name: string): string => process.env[name] || process.env[name.toUpperCase()] || "";

/** Node connects directly in place of a proxy that it cannot speak to, so such a proxy is refused here. */
function refuseUnlessExempt({ hostname, host }: URL, exempt: string[]): void {
  const covers = (entry: string): boolean =>
    [hostname, host].some((name) => name === entry || (/^[.*]/.test(entry) && name.endsWith(entry.replace("*", ""))));
  if (exempt.some(covers)) return;
  throw finalFailure("The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY must be an http:// or https:// URL.");
}

/** Node itself reads neither ALL_PROXY, nor a proxy without a scheme, nor a NO_PROXY that is separated by spaces. */
function proxyEnvFor(url: URL): NodeJS.ProcessEnv | undefined {
  const name = `${url.protocol.slice(0, -1)}_proxy`;
  const given = variable(name) || variable("all_proxy");
  if (!given) return undefined;
  const proxy = URL.parse(given.includes("://") ? given : `http://${given}`);
  const exempt = variable("no_proxy")
    .toLowerCase()
    .split(/[,\s]+/);
  if (proxy && /^https?:$/.test(proxy.protocol)) return { [name]: proxy.href, no_proxy: exempt.join() };
  return void refuseUnlessExempt(url, exempt);
}

/** Node leaves its connection to a proxy open when the proxy refuses a tunnel. */
function closeRefusedTunnels(agent: Agent): void {
  const connect = agent.createConnection.bind(agent);
  agent.createConnection = (options, done) =>
    connect(options, (error, socket) => {
      if (error) socket?.destroy();
      done?.(error, socket);
    });
}

async function openRoute(url: URL, proxyEnv: NodeJS.ProcessEnv | undefined): Promise<Route> {
  const client = url.protocol === "https:" ? await import("node:https") : { Agent, request };
  const agent = new client.Agent({ ...POOLING, proxyEnv });
  if (proxyEnv?.https_proxy) closeRefusedTunnels(agent);
  agents.push(agent);
  return { agent, request: client.request };
}

export function routeTo(url: URL): Promise<Route> {
  const proxyEnv = proxyEnvFor(url);
  return routes.getOrInsertComputed(`${url.origin} ${JSON.stringify(proxyEnv)}`, () => openRoute(url, proxyEnv));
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
