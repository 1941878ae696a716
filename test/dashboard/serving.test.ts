import { once } from "node:events";
import { get } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { connect } from "../../src/index.ts";
import { heddle } from "../cli/support.ts";
import { localSite, remoteSite } from "../library/support.ts";
import { listeningSite } from "../sockets/support.ts";
import { makeSite } from "../support/site.ts";
import { announced } from "./support.ts";

async function fetchPage(url: string, headers = {}) {
  const [response] = await once(get(url, { headers, agent: false }), "response");
  return response.resume();
}

/** The status with which the socket's handshake is answered. */
const handshake = (url: string, headers = {}): Promise<number> =>
  new Promise((resolve) => {
    const socket = new WebSocket(url, { headers }).on("error", () => {});
    socket.on("upgrade", () => resolve(101)).on("unexpected-response", (_, { statusCode }) => resolve(statusCode!));
    onTestFinished(() => socket.terminate());
  });

/** The threads that a page at this URL would be shown. */
async function threadsAt(url: string, home: string): Promise<string[]> {
  const { host, searchParams } = new URL(url);
  await using page = await connect(`ws://${host}`, { token: searchParams.get("token")!, home });
  return (await page.request("heddle/inspect/watch", {})).agents.map(({ threadId }) => threadId);
}

test("the page and its socket are on loopback, and need the token, their own Origin and a loopback Host", async () => {
  const { url } = await (await localSite()).heddle.dashboard();
  const { origin, hostname, port } = new URL(url);
  const rebound = { host: `example.test:${port}` };
  expect(hostname).toBe("127.0.0.1");

  const page = await fetchPage(url);
  expect(page).toMatchObject({ statusCode: 200, headers: { "referrer-policy": "no-referrer" } });
  expect(page.headers["content-security-policy"]).toMatch(
    /default-src 'none'.*frame-ancestors 'none'.*script-src 'self'/,
  );
  expect(page.headers["content-security-policy"]).not.toMatch(/unsafe|\*|http/);
  const refused = await Promise.all([
    fetchPage(origin),
    fetchPage(url, { origin: "http://example.test" }),
    fetchPage(url, rebound),
    fetchPage(`${origin}/..%2fheddle.cjs`),
  ]);
  expect(refused.map(({ statusCode }) => statusCode)).toEqual([401, 403, 403, 404]);

  expect(
    await Promise.all([
      handshake(url, { origin }),
      handshake(origin, { origin }),
      handshake(url, { origin: "http://127.0.0.1:1" }),
      handshake(url, { ...rebound, origin: `http://${rebound.host}` }),
    ]),
  ).toEqual([101, 401, 403, 403]);
});

test.each([
  ["in this process", localSite],
  ["elsewhere", remoteSite],
])("the library shows a server %s until its handle closes", async (_, openSite) => {
  const site = await openSite();
  const { thread } = await site.heddle.request("thread/start", {});
  const { url } = await site.heddle.dashboard();
  expect(await threadsAt(url, site.home)).toEqual([thread.id]);
  await site.heddle.close();
  await expect(fetchPage(url)).rejects.toThrow(/ECONNREFUSED/);
  await expect(site.heddle.dashboard()).rejects.toThrow(/closed/);
});

test("heddle dashboard serves the home until it is stopped", async () => {
  const site = await makeSite();
  const run = heddle(site, ["dashboard"]);
  expect(await threadsAt(await announced(run.child.stdout), site.home)).toEqual([]);
  run.child.kill("SIGTERM");
  expect(await run).toMatchObject({ code: 0, stderr: "" });
});

test("heddle dashboard --remote shows a running server, and keeps that server's token from the page", async () => {
  const site = await listeningSite();
  const { url: remote, token } = site.listener;
  await using other = await connect(remote, { token, home: site.home });
  const { thread } = await other.request("thread/start", {});
  const run = (TOKEN) =>
    heddle(site, ["dashboard", "--remote", remote, "--remote-auth-token-env", "TOKEN"], { env: { TOKEN } });

  const url = await announced(run(token).child.stdout);
  expect(url).not.toContain(token);
  expect(await threadsAt(url, site.home)).toEqual([thread.id]);
  expect(await run("wrong")).toMatchObject({ code: 1, stdout: "", stderr: expect.stringMatching(/token is missing/) });
});

test("a port that is taken, or is no port, ends the server with the reason", async () => {
  const site = await localSite();
  const { port } = new URL((await site.heddle.dashboard()).url);
  const [taken, bad] = await Promise.all(
    [port, "many"].map((each) => heddle(site, ["app-server", "--dashboard", each])),
  );
  expect(taken).toMatchObject({ code: 1, stderr: expect.stringMatching(/port is taken/) });
  expect(bad).toMatchObject({ code: 1, stderr: expect.stringMatching(/whole number/) });
});
