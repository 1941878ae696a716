// A model in a process of its own that sends each stream 30 deltas a second. A delta's text is the time it was sent.
import { writeSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo, Socket } from "node:net";

const PERIOD_MS = 1000 / 30;
/** The streams are spread over this many phases, as independent ones would be. */
const PHASES = 8;

const frame = (event: object) => `data: ${JSON.stringify(event)}\n\n`;
const item = { type: "message", role: "assistant", id: "m", content: [] };
const phases = Array.from({ length: PHASES }, () => new Set<Socket>());
let [streams, ticks] = [0, 0];

const server = createServer(async (request, response) => {
  for await (const _ of request);
  // With no chunked encoding a delta is one plain write, which leaves the two cores to the server.
  response.useChunkedEncodingByDefault = false;
  response.writeHead(200, { "content-type": "text/event-stream", connection: "close" });
  response.write(frame({ type: "response.output_item.added", output_index: 0, item }), () =>
    phases[streams++ % PHASES]!.add(request.socket),
  );
});
server.listen({ host: "127.0.0.1", port: 0, backlog: 4096 }, () =>
  process.send!((server.address() as AddressInfo).port),
);

const began = performance.now();
function tick() {
  const delta = `${(performance.timeOrigin + performance.now()).toFixed(1)} `;
  const bytes = Buffer.from(frame({ type: "response.output_text.delta", item_id: "m", output_index: 0, delta }));
  for (const socket of phases[ticks++ % PHASES]!) writeSync((socket as any)._handle.fd, bytes);
  ticking = setTimeout(tick, Math.max(0, began + (ticks * PERIOD_MS) / PHASES - performance.now()));
}
let ticking = setTimeout(tick);

process.on("message", () => {
  clearTimeout(ticking);
  const ending =
    frame({ type: "response.output_item.done", item }) + frame({ type: "response.completed", response: {} });
  for (const phase of phases) for (const socket of phase) socket.end(ending);
});
process.on("disconnect", () => process.exit());
