// A stdio MCP server that lists its tools one to a page and notes each of its starts in the file `starts`.
import { appendFileSync, existsSync, writeFileSync } from "node:fs";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

appendFileSync("starts", `${process.pid}\n`);
if (existsSync("broken")) {
  console.error(`cannot log in with ${process.env.TOKEN}`);
  process.exit(3);
}
console.log("A banner that is not JSON.");

const text = (value) => ({ content: [{ type: "text", text: String(value) }] });
const tools = {
  pid: () => text(process.pid),
  env: () => text(JSON.stringify(process.env)),
  exit: () => process.exit(1),
  hang: (signal) => {
    writeFileSync("hanging", "");
    signal.onabort = () => writeFileSync("cancelled", "");
    return new Promise(() => setInterval(() => {}, 1000));
  },
};
const names = Object.keys(tools);

const server = new Server({ name: "fixture", version: "1" }, { capabilities: { tools: {} } });
server.setRequestHandler(ListToolsRequestSchema, ({ params }) => {
  const at = Number(params?.cursor ?? 0);
  const nextCursor = at + 1 < names.length ? String(at + 1) : undefined;
  return { tools: [{ name: names[at], inputSchema: { type: "object" } }], nextCursor };
});
server.setRequestHandler(CallToolRequestSchema, ({ params }, { signal }) => tools[params.name](signal));
await server.connect(new StdioServerTransport());
