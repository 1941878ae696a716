// Tests an agent with no key and no network: the model's part is a function.
import assert from "node:assert/strict";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { agent, openHeddle, tool } from "heddle";
import { call, say, startModel, trailingOutputs } from "heddle/testing";
import * as z from "zod";

const add = tool({
  description: "Add numbers.",
  input: z.object({ terms: z.array(z.number()) }),
  run: ({ terms }) => terms.reduce((sum, term) => sum + term, 0),
});
const clerk = agent({ instructions: "Total the bill.", tools: { add }, output: z.object({ total: z.number() }) });

await using model = await startModel((request) => {
  const [sum] = trailingOutputs(request);
  return [sum ? say(`{"total":${sum.output}}`) : call("add", { terms: [19, 23] })];
});
const home = await mkdtemp(join(tmpdir(), "heddle-"));
try {
  await using heddle = await openHeddle({ home, config: model.config });
  const { total } = await heddle.start(clerk, "Soup 19, fish 23.").result();
  assert.equal(total, 42);
  console.log(`The total is ${total}.`);
} finally {
  await rm(home, { recursive: true });
}
