// A refund that waits for a person, for hours if need be, with no process running meanwhile.
// Run it; answer with `heddle approvals approve ID`; and run it again.
import { agent, openHeddle, tool } from "heddle";
import * as z from "zod";

const refund = tool({
  description: "Refund an order.",
  input: z.object({ order: z.string(), dollars: z.number() }),
  needsApproval: ({ dollars }) => dollars > 100,
  run({ order, dollars }) {
    console.log(`Refunded $${dollars} for order ${order}.`);
    return "Refunded.";
  },
});
const clerk = agent({ instructions: "Settle the complaint.", tools: { refund } });

await using heddle = await openHeddle();
const job = await heddle.job("complaints");
const waiting = Promise.withResolvers<string>();
const run = job.spawn(clerk, "Order 1042 came broken. It cost $250.", {
  key: "ticket-7",
  approve({ params }) {
    waiting.resolve(`Waiting for: heddle approvals approve ${params.pendingId}`);
    return "defer";
  },
});
console.log(await Promise.race([run.result(), waiting.promise]));
