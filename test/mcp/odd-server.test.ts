// What a server sends costs only the tool or the call that it belongs to.
import { join } from "node:path";
import { expect, test } from "vitest";
import { call } from "../../src/testing/index.ts";
import { relay } from "../library/support.ts";
import { makeSite } from "../support/site.ts";
import { ignore, nodeProgram, openHub, serverOf } from "./harness.ts";

const PROGRAM = join(import.meta.dirname, "odd-server.mjs");

async function sharedServer() {
  const hub = openHub();
  const server = serverOf(nodeProgram(PROGRAM), { shared: true, required: true });
  const [offers] = await Promise.all(["a", "b"].map((thread) => hub.attach(thread, [server], ignore)));
  const ask = async (thread: string, tool: string, args = {}) =>
    ((await hub.call(thread, "my-server", tool, args, tool)).content[0] as any).text;
  return { offers: offers!, ask };
}

test("tools with loose schemas are offered, and those that cannot be used are left out alone", async () => {
  const { offers } = await sharedServer();
  expect(offers.slice(5)).toMatchObject([
    { name: "empty", inputSchema: { type: "object" } },
    { name: "anything", description: "half \ufffd", inputSchema: { properties: { any: true } } },
    { name: "bare", description: "", inputSchema: { type: "object" } },
  ]);
});

test("an oversized or deep result fails only its own call on a shared server, wherever its id stands", async () => {
  const { ask } = await sharedServer();
  const held = ask("a", "held");
  for (const order of [
    "jsonrpc id result",
    "id jsonrpc result",
    "id result jsonrpc",
    "jsonrpc result id",
    "result jsonrpc id",
    "result id jsonrpc",
  ])
    await expect(ask("b", "big", { order: order.split(" ") })).rejects.toThrow("more than 10485760 bytes");
  await expect(ask("b", "deep")).rejects.toThrow("nested at most 200 deep");
  await ask("b", "release");
  expect(await held).toBe("released");
});

test("a line separator reaches a server that reads with readline, and half a character does not come back", async () => {
  const { ask } = await sharedServer();
  expect(await ask("a", "line", { value: "a\u2028b" })).toBe("a\u2028b \ufffd");
});

test("a thread that got a deeply nested result goes on, and can be resumed", async () => {
  const site = await makeSite({
    script: (request) => relay(request, call("deep", {}, "mcp__odd")),
    tables: `[mcp_servers.odd]\ncommand = ${JSON.stringify(process.execPath)}\nargs = [${JSON.stringify(PROGRAM)}]`,
  });
  const first = await site.launch();
  const threadId = await first.start();
  expect((await first.turn(threadId)).items[0].text).toContain("nested at most 200 deep");
  await first.stop();
  const { thread } = await (await site.launch()).call("thread/resume", { threadId });
  expect(thread.turns[0].items[1]).toMatchObject({ type: "mcpToolCall", status: "failed", result: null });
});
