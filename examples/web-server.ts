// A support agent inside a web server. It has one tool, no shell and no files, and sees only the caller's orders.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { agent, HeddleError, openHeddle, type ToolContext, tool } from "heddle";
import * as z from "zod";

// These two stand for your own sessions and database.
const CUSTOMERS = new Map([["Bearer demo-token", "customer-1"]]);
const ORDERS = Map.groupBy([{ id: "1042", customer: "customer-1", status: "shipped" }], ({ customer }) => customer);

const orders = tool({
  description: "List the customer's orders.",
  input: z.object({}),
  run: (_, { context }: ToolContext<{ customer: string }>) => ORDERS.get(context.customer) ?? [],
});
const support = agent({
  instructions: "Answer questions about the customer's orders.",
  tools: { orders },
  builtInTools: [],
  checkInput: (question) => question.length <= 2000,
  checkOutput: (answer) => !/\b\d{16}\b/.test(answer),
});

const heddle = await openHeddle();
const server = createServer(async (request, response) => {
  const customer = CUSTOMERS.get(request.headers.authorization ?? "");
  if (!customer) return void response.writeHead(401).end();
  const left = new AbortController();
  response.on("close", () => left.abort());
  try {
    const options = { context: { customer }, signal: left.signal, maxSteps: 8, timeoutMs: 60_000 };
    const answer = await heddle.start(support, await text(request), options).result();
    response.writeHead(200, { "content-type": "text/plain; charset=utf-8" }).end(answer);
  } catch (error) {
    console.error(error);
    response.writeHead(error instanceof HeddleError && error.code === "check_failed" ? 422 : 502).end();
  }
});
server.listen(Number(process.env.PORT ?? 8080), "127.0.0.1", () => console.log(JSON.stringify(server.address())));
process.once("SIGTERM", () => server.close(() => heddle.close()));
