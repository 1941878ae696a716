import { expect, test } from "vitest";
import { callMcpTool } from "../../src/extensions/mcp/call-mcp-tool.ts";
import { findMcpTool, mcpToolSpecs } from "../../src/extensions/mcp/offer.ts";

const toolOf = (server: string, name: string, readOnly = false) => ({
  server,
  name,
  description: "",
  inputSchema: { type: "object" },
  readOnly,
});
const resultOf = (content: object[], isError = false) => ({ content, structuredContent: null, _meta: null, isError });

async function run({
  readOnly = true,
  approvalPolicy = "on-request" as unknown,
  sandbox = "readOnly",
  consent = true,
  args = '{"a":1}',
  signal = new AbortController().signal,
  call = async () => resultOf([{ type: "text", text: "ok" }]),
  cancel = (_: string) => {},
}) {
  const [items, asked]: any[][] = [[], []];
  const context: any = {
    config: { settings: { approvalPolicy, sandbox: { type: sandbox } } },
    signal,
    startItem: (item) => items.push(item),
    completeItem: (item) => items.push(item),
    approve: async (request) => asked.push(request) && consent,
    describe: () => {},
  };
  const item = {
    type: "function_call",
    call_id: "c1",
    namespace: "mcp__my_server",
    name: "get_sum",
    arguments: args,
  } as const;
  const output = await callMcpTool([toolOf("my-server", "get-sum", readOnly)], item, context, { call, cancel });
  return { output, items, asked };
}

test("names are made valid and distinct, and each leads back to its tool", () => {
  const long = "x".repeat(70);
  const tools = [toolOf("a-b", "c.d"), toolOf("a-b", "c-d"), toolOf("a_b", `${long}1`), toolOf("a_b", `${long}2`)];
  const offered = mcpToolSpecs(tools).flatMap((spec: any) => spec.tools.map(({ name }) => [spec.name, name]));
  expect(offered[0]).toEqual(["mcp__a_b", "c_d"]);
  for (const name of offered.flat()) expect(name).toMatch(/^\w{1,64}$/);
  expect(offered.map(([namespace, name]) => findMcpTool(tools, namespace, name))).toEqual(tools);
});

test("a call is one item, under the server's own names", async () => {
  const { output, items } = await run({});
  expect(output).toBe("ok");
  expect(items).toMatchObject([
    { id: "c1", server: "my-server", tool: "get-sum", arguments: { a: 1 }, status: "inProgress" },
    { id: "c1", status: "completed", result: { content: [{ text: "ok" }] }, error: null },
  ]);
});

test.each([
  [{ readOnly: true, approvalPolicy: "untrusted" }, 0, "completed"],
  [{}, 1, "completed"],
  [{ consent: false }, 1, "failed"],
  [{ approvalPolicy: "never" }, 0, "failed"],
  [{ approvalPolicy: "never", sandbox: "dangerFullAccess" }, 0, "completed"],
  [{ approvalPolicy: { granular: { mcp_elicitations: false } } }, 0, "failed"],
])("under %j a tool is asked about %i times and ends %s", async (settings, times, status) => {
  const { asked, items, output } = await run({ readOnly: false, ...settings });
  expect([asked.length, items[1].status, output === "ok"]).toEqual([times, status, status === "completed"]);
});

test("a tool's error keeps its result, a server's failure has an error, and bad arguments make no call", async () => {
  const reported = await run({ call: async () => resultOf([{ type: "text", text: "no" }], true) });
  expect(reported.items[1]).toMatchObject({ status: "failed", result: { content: [{ text: "no" }] }, error: null });
  const failed = await run({ call: () => Promise.reject(new Error("timed out")) });
  expect(failed).toMatchObject({
    output: "timed out",
    items: [{}, { status: "failed", error: { message: "timed out" } }],
  });
  await expect(run({ args: "[1]" })).rejects.toThrow("Invalid arguments");
});

test("data that no model reads is left out", async () => {
  const content = [
    { type: "text", text: "start" },
    { type: "image", mimeType: "image/svg+xml", data: "BYTES" },
  ];
  const { output } = await run({ call: async () => resultOf(content) });
  expect(output).toMatch(/^start.*svg.*left out/s);
  expect(output).not.toContain("BYTES");
});

test("an interrupt cancels the call at the hub", async () => {
  const turn = new AbortController();
  let cancel = (_: string) => {};
  const cancelled: string[] = [];
  const call = () =>
    new Promise<never>((_, reject) => {
      cancel = (callId) => reject(cancelled.push(callId));
      turn.abort(new Error("interrupted"));
    });
  await expect(run({ signal: turn.signal, call, cancel: (callId) => cancel(callId) })).rejects.toThrow("interrupted");
  expect(cancelled).toEqual(["c1"]);
});
