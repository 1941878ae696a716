import { once } from "node:events";
import { onTestFinished } from "vitest";
import { WebSocket } from "ws";
import { HeddleError } from "../../src/protocol/errors.ts";
import { type ListenOptions, listen } from "../../src/server/sockets/listen.ts";
import { TestClient } from "../support/client.ts";
import { makeSite } from "../support/site.ts";

export const bearer = (token?: string) => (token ? { authorization: `Bearer ${token}` } : {});

/** A recording client on a WebSocket of its own, after the handshake. */
export async function dial(url: string, options = {}) {
  const webSocket = new WebSocket(url.replace(/^unix:\/\//, "ws+unix:"), options);
  const client = new TestClient((line) => webSocket.send(line));
  const closed = new Promise<number>((resolve) => webSocket.on("close", resolve));
  void closed.then(() => client.close(new HeddleError("disconnected", "closed")));
  webSocket.on("message", (data) => client.receive(String(data)));
  onTestFinished(() => webSocket.terminate());
  await once(webSocket, "open");
  webSocket.on("error", () => {});
  await client.initialize();
  return Object.assign(client, { webSocket, closed });
}

/** A site with a server in this process, on a loopback port. */
export async function listeningSite(siteOptions = {}, options: ListenOptions = {}) {
  const site = await makeSite(siteOptions);
  const { server } = site.embed();
  const listener = await listen(server, "ws://127.0.0.1:0", options);
  onTestFinished(() => listener.close());
  const connect = (more = {}) => dial(listener.url, { headers: bearer(listener.token), ...more });
  return { ...site, server, listener, connect, http: listener.url.replace("ws:", "http:") };
}

/** Starts `heddle app-server --listen`, and waits until it says where. */
export async function spawnListening(site, url: string, ...flags: string[]) {
  const child = site.spawnServer({ args: ["--listen", url, ...flags] });
  while (!child.stderr.includes("To connect")) {
    const exited = child.exited.then(([code]) => Promise.reject(new Error(`exit ${code}: ${child.stderr}`)));
    await Promise.race([once(child.process.stderr, "data"), exited]);
  }
  return Object.assign(child, { url: /Listening on (.+)/.exec(child.stderr)![1]! });
}
