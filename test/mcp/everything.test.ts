import { once } from "node:events";
import { createServer as createHttpServer, type ServerResponse } from "node:http";
import { createRequire } from "node:module";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createServer } from "@modelcontextprotocol/server-everything/dist/server/index.js";
import { expect, onTestFinished, test, vi } from "vitest";
import { toolOutputOf } from "../../src/extensions/mcp/tool-output.ts";
import { ignore, nodeProgram, openHub, serverOf } from "./harness.ts";

const overStdio = async () => ({
  transport: nodeProgram(
    createRequire(import.meta.url).resolve("@modelcontextprotocol/server-everything/dist/index.js"),
    "stdio",
  ),
});

/** The package's own HTTP entry point listens on every interface, so its server is mounted on loopback here. */
async function overHttp() {
  const sessions = new Map<string, StreamableHTTPServerTransport>();
  const state = { sessions, authorization: "", intercept: null as ((res: ServerResponse) => void) | null };
  const http = createHttpServer(async (req, res) => {
    state.authorization = req.headers.authorization ?? "";
    if (state.intercept) return state.intercept(res);
    const id = req.headers["mcp-session-id"] as string | undefined;
    if (id) return sessions.get(id)?.handleRequest(req, res) ?? res.writeHead(404).end();
    const session = new StreamableHTTPServerTransport({
      sessionIdGenerator: () => crypto.randomUUID(),
      onsessioninitialized: (opened) => void sessions.set(opened, session),
      onsessionclosed: (closed) => void sessions.delete(closed),
    });
    await createServer().server.connect(session);
    await session.handleRequest(req, res);
  });
  await once(http.listen(0, "127.0.0.1"), "listening");
  vi.stubEnv("MCP_TOKEN", "not-a-real-token");
  onTestFinished(() => {
    http.close().closeAllConnections();
    vi.unstubAllEnvs();
  });
  const url = `http://127.0.0.1:${(http.address() as any).port}/mcp`;
  return {
    state,
    transport: { type: "http" as const, url, bearerTokenEnvVar: "MCP_TOKEN", headers: {}, envHeaders: {} },
  };
}

test.each([
  ["stdio", overStdio],
  ["streamable HTTP", overHttp],
])("the reference server lists and runs its tools over %s", async (_, start) => {
  const server = serverOf((await start()).transport, { required: true });
  const hub = openHub();
  expect(await hub.attach("a", [server], ignore)).toContainEqual(
    expect.objectContaining({ name: "get-sum", server: "my-server" }),
  );
  const call = (tool: string, args: object) => hub.call("a", "my-server", tool, args, tool);
  const [sum, image, weather, misuse] = await Promise.all([
    call("get-sum", { a: 2, b: 3 }),
    call("get-tiny-image", {}),
    call("get-structured-content", { location: "Chicago" }),
    call("get-sum", { a: "two" }),
  ]);
  expect(toolOutputOf(sum, false)).toContain("5");
  expect(toolOutputOf(image, false)).toContainEqual({
    type: "input_image",
    image_url: expect.stringMatching(/^data:image\/png;base64,/),
  });
  expect(JSON.parse(toolOutputOf(weather, false) as string)).toEqual(weather.structuredContent);
  expect([sum.isError, misuse.isError]).toEqual([false, true]);
  const [row] = await hub.status([server]);
  expect(row).toMatchObject({
    toolsError: null,
    tools: { echo: { name: "echo" } },
    serverInfo: { name: expect.stringContaining("everything") },
  });
  expect(Math.min(row.resources.length, row.resourceTemplates.length)).toBeGreaterThan(0);
});

test("an HTTP session carries the token, is renewed when forgotten or cut, and is ended on release", async () => {
  const { state, transport } = await overHttp();
  const hub = openHub();
  await hub.attach("a", [serverOf(transport)], ignore);
  const echo = () => hub.call("a", "my-server", "echo", { message: "hi" }, "call");
  const first = await echo();
  expect([state.authorization, state.sessions.size]).toEqual(["Bearer not-a-real-token", 1]);
  state.sessions.clear();
  expect(await echo()).toEqual(first);

  const stream = { "content-type": "text/event-stream" };
  for (const [intercept, reason] of [
    [(res) => res.writeHead(401).end(`refused ${state.authorization}`), "refused Bearer [redacted]"],
    [(res) => res.writeHead(200, stream).write("data: {", () => res.destroy()), "cut short"],
  ] as const) {
    state.intercept = intercept;
    await expect(echo()).rejects.toThrow(reason);
    state.intercept = null;
    expect(await echo()).toEqual(first);
  }
  const open = state.sessions.size;
  await hub.release("a");
  expect(state.sessions.size).toBe(open - 1);
});

test.each([
  ["text/event-stream", "id: 1\ndata: \n\ndata: "],
  ["application/json", '{"result":"'],
])("an oversized result as %s fails only its own call, and keeps the session", async (type, opening) => {
  const { state, transport } = await overHttp();
  const hub = openHub();
  await hub.attach("a", [serverOf(transport)], ignore);
  const echo = () => hub.call("a", "my-server", "echo", { message: "hi" }, "echo");
  const first = await echo();
  const sessions = [...state.sessions.keys()];
  state.intercept = (res) => res.writeHead(200, { "content-type": type }).end(opening + "x".repeat(11 * 2 ** 20));
  await expect(echo()).rejects.toThrow("more than 10485760 bytes");
  state.intercept = null;
  expect(await echo()).toEqual(first);
  expect([...state.sessions.keys()]).toEqual(sessions);
});

test("an unset token variable is named", async () => {
  const { transport } = await overHttp();
  const [row] = await openHub().status([serverOf({ ...transport, bearerTokenEnvVar: "UNSET_TOKEN" })]);
  expect(row.toolsError).toContain("UNSET_TOKEN");
});
