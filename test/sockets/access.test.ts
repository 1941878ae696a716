import { createHash } from "node:crypto";
import { chmodSync, existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { connectSocket } from "../../src/client/socket-channel.ts";
import { isLoopback } from "../../src/server/sockets/address.ts";
import { listen } from "../../src/server/sockets/listen.ts";
import { makeSite } from "../support/site.ts";
import { bearer, dial, listeningSite, spawnListening } from "./support.ts";

const hello = { clientInfo: { name: "test", version: "1" } };
const modeOf = (path: string) => statSync(path).mode & 0o777;

test("with no token flag, the server keeps a private token in the home and says how to connect without showing it", async () => {
  const site = await makeSite();
  const server = await spawnListening(site, "ws://127.0.0.1:0");
  const file = join(site.home, "ws-token");
  const token = readFileSync(file, "utf8").trim();

  expect(modeOf(file)).toBe(0o600);
  expect(server.stderr).toContain(file);
  expect(server.stderr).not.toContain(token);
  await expect(dial(server.url)).rejects.toThrow("401");
  await expect(dial(server.url, { headers: bearer(`${token}x`) })).rejects.toThrow("401");
  await expect(dial(`${server.url}/?token=${token}`)).rejects.toThrow("401");

  const { rpc } = await connectSocket(server.url, { home: site.home });
  expect((await rpc.request("initialize", hello)).codexHome).toBe(site.home);
  await expect(connectSocket(server.url, { home: site.cwd })).rejects.toThrow("the token is missing or wrong");

  await server.kill();
  await expect(rpc.request("thread/list", {})).rejects.toMatchObject({ code: "disconnected" });
  await dial((await spawnListening(site, "ws://127.0.0.1:0")).url, { headers: bearer(token) });
});

test("a token of the user's own is given as a file or as a digest", async () => {
  const site = await makeSite();
  const file = join(site.root, "token");
  writeFileSync(file, "\uFEFFsesame\r\n");
  const digest = createHash("sha256").update("sesame").digest("hex");
  for (const flag of [`--ws-token-file=${file}`, `--ws-token-sha256=${digest}`]) {
    const { url } = await spawnListening(site, "ws://127.0.0.1:0", "--ws-auth", "capability-token", flag);
    await dial(url, { headers: bearer("sesame") });
    await expect(dial(url, { headers: bearer(digest) })).rejects.toThrow("401");
  }
  expect(existsSync(join(site.home, "ws-token"))).toBe(false);
  await expect(spawnListening(site, "ws://127.0.0.1:0", "--ws-token-file", file)).rejects.toThrow("needs --ws-auth");
  await expect(spawnListening(site, "ws://127.0.0.1:0", "--ws-auth=capability-token")).rejects.toThrow(
    "--ws-token-file",
  );
});

test("an address or a token that is unsafe or unusable is refused, with the cause", async () => {
  const { server, listener, home } = await listeningSite();
  const local = "ws://127.0.0.1:0";
  await expect(listen(server, "ws://0.0.0.0:0")).rejects.toThrow("beyond loopback, needs a token");
  await expect(listen(server, "tcp://127.0.0.1:0")).rejects.toThrow("Use ws://HOST:PORT or unix://PATH");
  await expect(listen(server, "wss://127.0.0.1:0")).rejects.toThrow("does not serve TLS");
  await expect(listen(server, listener.url)).rejects.toThrow("the port is taken");
  await expect(listen(server, `unix://${home}/${"x".repeat(120)}`)).rejects.toThrow("Choose a shorter one");
  await expect(listen(server, local, { token: "" })).rejects.toThrow("empty");
  await expect(listen(server, local, { tokenSha256: "abc" })).rejects.toThrow("64 hex digits");
  chmodSync(join(home, "ws-token"), 0o644);
  await expect(listen(server, local)).rejects.toThrow("Other users have access");
});

test("only loopback addresses count as loopback", () => {
  const hosts = ["127.0.0.1", "127.9.9.9", "::1", "localhost", "0.0.0.0", "::", "192.0.2.1", "127.0.0.1.example"];
  expect(hosts.filter(isLoopback)).toEqual(hosts.slice(0, 4));
});

test("health checks need no token, and a page is refused even with one", async () => {
  const { http, connect, server } = await listeningSite();
  const statusOf = async (path: string, headers = {}) => (await fetch(http + path, { headers })).status;
  expect([await statusOf("/healthz"), await statusOf("/readyz"), await statusOf("/")]).toEqual([200, 200, 426]);
  expect(await statusOf("/healthz", { origin: "https://page.example" })).toBe(403);
  for (const origin of ["https://page.example", "null", http]) await expect(connect({ origin })).rejects.toThrow("403");
  await server.close();
  expect([await statusOf("/healthz"), await statusOf("/readyz")]).toEqual([200, 503]);
});

test("a listener that serves pages admits its own, and still needs the token", async () => {
  const onRequest = (_request, response) => response.end("page");
  const { http, listener, connect } = await listeningSite({}, { allowOwnOrigin: true, onRequest });
  const withToken = `${listener.url}/?token=${listener.token}`;
  expect(await (await fetch(http)).text()).toBe("page");
  await dial(withToken, { origin: http });
  await expect(dial(listener.url, { origin: http })).rejects.toThrow("401");
  await expect(connect({ origin: "http://127.0.0.1:1" })).rejects.toThrow("403");
  const rebound = { origin: "http://page.example", headers: { host: "page.example" } };
  await expect(dial(withToken, rebound)).rejects.toThrow("403");
});

test("a unix socket is private, replaces only a stale socket, and is removed at exit", async () => {
  const site = await makeSite();
  const path = join(site.cwd, "h.sock");
  const url = `unix://${path}`;
  const first = await spawnListening(site, url);
  expect([modeOf(path), readdirSync(site.cwd)]).toEqual([0o600, ["h.sock"]]);
  await expect(spawnListening(site, url)).rejects.toThrow("another server is listening");

  await first.kill();
  const second = await spawnListening(site, url);
  const { rpc } = await connectSocket(url, { home: site.home });
  expect((await rpc.request("initialize", hello)).codexHome).toBe(site.home);
  second.process.kill("SIGTERM");
  expect([await second.exited, existsSync(path)]).toEqual([[0, null], false]);

  writeFileSync(path, "precious");
  await expect(spawnListening(site, url)).rejects.toThrow("not a socket");
  expect(readFileSync(path, "utf8")).toBe("precious");
});
