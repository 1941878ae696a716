import { execFile } from "node:child_process";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import { createServer, request as httpRequest } from "node:http";
import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { expect, onTestFinished, test, vi } from "vitest";
import { setSocketShare } from "../../src/model/stream-model.ts";
import { pause, say } from "../../src/testing/index.ts";
import { ask, failureOf, gate, inTurn, modelWith, providerAt, requestOf, sse } from "./harness.ts";

const forever = new Promise(() => {});
const from = (sessionId: string) =>
  requestOf(undefined, { caller: { threadId: "t", sessionId, parentThreadId: null, originator: "test" } });

function allowOneSocket() {
  setSocketShare(0);
  onTestFinished(() => setSocketShare(1));
}

test("one connection serves request after request, and a stale one is replaced without using up a retry", async () => {
  const sockets = new Set<Socket>();
  const answer = (_, res) => (sockets.add(res.socket) ? [say("ok")] : []);
  const model = await modelWith(inTurn(answer, answer, answer, (_, res) => void res.destroy(), answer));
  for (let turn = 0; turn < 3; turn++) await ask(providerAt(model.url));
  expect(sockets.size).toBe(1);
  expect((await ask(providerAt(model.url))).items).toHaveLength(1);
  expect(sockets.size).toBe(2);
});

test("an abort from within the listener drops the connection and silences the rest of the chunk", async () => {
  const closed = gate();
  const model = await modelWith((_, res) => (res.on("close", closed.open) ? [say("a", "b", "c"), pause(forever)] : []));
  const turn = new AbortController();
  const heard: unknown[] = [];
  const hear = (event: unknown) => turn.abort(heard.push(event) && "stopped");
  expect(await failureOf(ask(providerAt(model.url), undefined, { delta: hear, itemDone: hear }, turn.signal))).toBe(
    "stopped",
  );
  await closed.opened;
  expect(heard).toHaveLength(1);
});

test("a listener's error rejects the call and frees its socket", async () => {
  allowOneSocket();
  const model = await modelWith();
  const error = new Error("listener");
  const itemDone = () => {
    throw error;
  };
  expect(await failureOf(ask(providerAt(model.url), undefined, { itemDone }))).toBe(error);
  expect((await ask(providerAt(model.url))).items).toHaveLength(1);
});

test("backpressure stops the reading and the idle clock", async () => {
  const paused = gate();
  const model = await modelWith(() => [say("a"), pause(paused.opened), say("b")]);
  const order: string[] = [];
  const backpressure = () => {
    if (order.at(-1) !== "a") return undefined;
    paused.open();
    return sleep(600).then(() => void order.push("caught up"));
  };
  const delta = ({ text }: any) => void order.push(text);
  await ask(providerAt(model.url, { streamIdleTimeoutMs: 400 }), undefined, { backpressure, delta });
  expect(order).toEqual(["a", "caught up", "b"]);
});

test("a reply that ends and closes its connection during backpressure is still read whole", async () => {
  const [paused, closed] = [gate(), gate()];
  const delta = (text: string) => sse({ type: "response.output_text.delta", item_id: "m", delta: text });
  const server = createServer(async (request, response) => {
    request.resume();
    response.writeHead(200, { connection: "close" }).write(delta("a"));
    await paused.opened;
    response.end(delta("b") + sse({ type: "response.completed", response: {} }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const watch = ({ socket }: any) => void socket.once("close", () => setImmediate(closed.open));
  subscribe("net.client.socket", watch);
  onTestFinished(() => void unsubscribe("net.client.socket", watch));
  const seen: string[] = [];
  const backpressure = () => {
    paused.open();
    return closed.opened;
  };
  const provider = providerAt(`http://127.0.0.1:${(server.address() as any).port}`);
  await ask(provider, undefined, { backpressure, delta: ({ text }: any) => void seen.push(text) });
  expect(seen).toEqual(["a", "b"]);
});

test("waiting requests are served by turns among trees, may leave the queue, and do not time out in it", async () => {
  allowOneSocket();
  const model = await modelWith(({ prompt_cache_key }) => [pause(prompt_cache_key === "first" ? 600 : 0), say("ok")]);
  const impatient = providerAt(model.url, { streamIdleTimeoutMs: 400 });
  const first = ask(providerAt(model.url), from("first"));
  const leaver = failureOf(ask(impatient, from("leaver"), {}, AbortSignal.timeout(10)));
  await Promise.all([first, leaver, ...["a", "a", "a", "b", "b", "c"].map((tree) => ask(impatient, from(tree)))]);
  expect(model.requests.map(({ prompt_cache_key }) => prompt_cache_key).join(" ")).toBe("first a b c a b a");
});

test("with few file descriptors, a crowd of requests to two providers all succeed", async () => {
  const models = [await modelWith(() => [pause(5), say("ok")]), await modelWith(() => [pause(5), say("ok")])];
  const contents = `
    import { streamModel } from "./src/model/stream-model.ts";
    const listener = { itemStarted() {}, delta() {}, itemDone() {}, backpressure() {} };
    for (const provider of ${JSON.stringify(models.map(({ url }) => providerAt(url, { streamIdleTimeoutMs: 20_000 })))}) {
      const ask = () => streamModel(provider, ${JSON.stringify(requestOf())}, listener, new AbortController().signal);
      await Promise.all(Array.from({ length: 600 }, ask));
    }
    console.log(process.getBuiltinModule("fs").readdirSync("/dev/fd").length);`;
  const { stdout } = await promisify(execFile)("sh", [
    "-c",
    'ulimit -n 256 && exec "$@"',
    "sh",
    process.execPath,
    "--eval",
    contents,
  ]);
  expect(models.map(({ requests }) => requests.length)).toEqual([600, 600]);
  expect(Number(stdout)).toBeLessThan(128);
});

test("requests go through the environment's proxy, unless NO_PROXY exempts the host", async () => {
  const model = await modelWith();
  const seen: string[] = [];
  const tunnelClosed = gate();
  const proxy = createServer((req, res) => {
    seen.push(`${req.method} ${req.url}`);
    req.pipe(httpRequest(req.url!, { method: "POST", agent: false }, (answer) => answer.pipe(res)));
  }).on("connect", (req, socket) => {
    seen.push(`${req.method} ${req.url}`);
    socket.on("end", () => socket.end(tunnelClosed.open)).resume();
    socket.write("HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n");
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    proxy.close().closeAllConnections();
    vi.unstubAllEnvs();
  });
  const address = `http://127.0.0.1:${(proxy.address() as any).port}`;
  vi.stubEnv("http_proxy", address).stubEnv("https_proxy", address).stubEnv("no_proxy", "none.invalid");
  for (let turn = 0; turn < 2; turn++) await ask(providerAt(model.url));
  const tunnelled = await failureOf(ask(providerAt(model.url.replace("http", "https"))));
  expect(tunnelled.failure.info).toEqual({ httpConnectionFailed: { httpStatusCode: 403 } });
  await tunnelClosed.opened;
  vi.stubEnv("no_proxy", "none.invalid 127.0.0.1");
  await ask(providerAt(model.url));
  expect(seen).toEqual([
    `POST ${model.url}/responses`,
    `POST ${model.url}/responses`,
    `CONNECT ${new URL(model.url).host}`,
  ]);

  // ALL_PROXY is the fallback, and needs no scheme.
  for (const name of ["http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY", "all_proxy"]) vi.stubEnv(name, undefined);
  vi.stubEnv("ALL_PROXY", new URL(address).host);
  await ask(providerAt(model.url));
  expect(seen).toHaveLength(4);

  // A proxy that cannot be used is never passed over in silence.
  vi.stubEnv("ALL_PROXY", address.replace("http", "socks5"));
  expect((await failureOf(ask(providerAt(model.url)))).message).toContain("must be an http:// or https:// URL");
  vi.stubEnv("NO_PROXY", "127.0.0.1");
  await ask(providerAt(model.url));
  expect([seen.length, model.requests.length]).toEqual([4, 5]);
});
