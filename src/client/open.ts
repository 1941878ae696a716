// The ways to a server. Each loads only the code that it needs.
import type { Tracer } from "@opentelemetry/api";
import { HEDDLE_VERSION } from "../protocol/version.ts";
import type { ServerOptions } from "../server/server.ts";
import { Dashboards } from "./dashboards.ts";
import { Heddle } from "./heddle.ts";
import { connectLocally } from "./local-channel.ts";
import { checkOptions } from "./options.ts";
import type { Channel } from "./rpc-client.ts";
import type { SocketOptions } from "./socket-channel.ts";

export interface OpenOptions extends Pick<ServerOptions, "home" | "cwd" | "config" | "profile"> {
  /** Takes every span, the workers' included. */
  tracer?: Tracer;
}

async function initialize(channel: Channel, dashboards: Dashboards, ready?: Promise<void>): Promise<Heddle> {
  const clientInfo = { name: "heddle-library", version: HEDDLE_VERSION };
  try {
    await Promise.all([
      channel.rpc.request("initialize", { clientInfo, capabilities: { experimentalApi: true } }),
      ready,
    ]);
  } catch (error) {
    await channel.close();
    throw error;
  }
  return new Heddle(channel, dashboards);
}

/** Starts a server in this process. It keeps the process alive until it is closed. */
export async function openHeddle(options: OpenOptions = {}): Promise<Heddle> {
  checkOptions("openHeddle", options);
  const { openServer } = await import("../server/open-server.ts");
  const server = await openServer(options);
  const { rpc, close: disconnect } = connectLocally(server);
  return initialize(
    { rpc, close: () => disconnect().then(() => server.close()) },
    new Dashboards(async () => server),
    // A program should hear of a broken config now, not at its first run.
    server.ready().then(() => void server.configs.stack()),
  );
}

/** Connects to `heddle app-server --listen`, at `ws://HOST:PORT`, `wss://HOST:PORT` or `unix://PATH`. */
export async function connect(url: string, options: SocketOptions = {}): Promise<Heddle> {
  checkOptions("connect", options);
  const { connectSocket } = await import("./socket-channel.ts");
  const relay = async () => (await import("../dashboard/remote-server.ts")).remoteServer(() => ({ url, ...options }));
  return initialize(await connectSocket(url, options), new Dashboards(relay));
}
