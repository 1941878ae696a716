// A stdio MCP server that writes its JSON by hand, so that it can send what an SDK would not.
import { createInterface } from "node:readline";

const nested = (depth) => `${'{"a":'.repeat(depth)}1${"}".repeat(depth)}`;
const text = (value) => JSON.stringify({ content: [{ type: "text", text: value }] });
const send = (fields, order = ["jsonrpc", "id", "result"]) =>
  console.log(`{${order.map((name) => `"${name}": ${{ jsonrpc: '"2.0"', ...fields }[name]}`).join(", ")}}`);

const reader = (name) => JSON.stringify({ name, inputSchema: { type: "object" }, annotations: { readOnlyHint: true } });
const TOOLS = [
  ...["deep", "big", "held", "release", "line"].map(reader),
  '{"name":"empty","inputSchema":{}}',
  '{"name":"anything","description":"half \\ud83d","inputSchema":{"type":"object","properties":{"any":true}}}',
  '{"name":"bare","description":null}',
  '{"name":"text","inputSchema":{"type":"string"}}',
  `{"name":"bottomless","inputSchema":${nested(5000)}}`,
  '{"inputSchema":{}}',
  "null",
];

let held;
const calls = {
  deep: (id) => send({ id, result: `{"content":[],"structuredContent":${nested(3500)}}` }),
  big(id, { order }) {
    console.log(
      JSON.stringify({ jsonrpc: "2.0", method: "notifications/message", params: { data: "x".repeat(11 << 20) } }),
    );
    send({ id, result: text(`${"x".repeat(11 << 20)}},"id":${held}}`) }, order);
  },
  held(id) {
    held = id;
  },
  release(id) {
    for (const one of [held, id]) send({ id: one, result: text("released") });
  },
  line: (id, { value }) => send({ id, result: text(`${value} \ud83d`) }),
};

createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const hello = {
    protocolVersion: params?.protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "odd", version: "1" },
  };
  if (method === "initialize") send({ id, result: JSON.stringify(hello) });
  if (method === "tools/list") send({ id, result: `{"tools":[${TOOLS.join()}],"nextCursor":null}` });
  if (method === "tools/call") calls[params.name](id, params.arguments);
});
