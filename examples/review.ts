import { agent, openHeddle, tool } from "heddle";
import * as z from "zod";

const reviewer = agent({
  instructions: "Review one file.",
  sandbox: "read-only",
  output: z.object({ bugs: z.array(z.string()) }),
});
const review = tool({
  description: "Review files in parallel.",
  input: z.object({ paths: z.array(z.string()) }),
  run: ({ paths }, { spawn }) => Promise.all(paths.map((path) => spawn(reviewer, path).result())),
});

await using heddle = await openHeddle(); // in this process; connect(url) gives the same interface
const run = heddle.start(agent({ instructions: "Decide whether this ships.", tools: { review } }), "Check src/.");
for await (const event of run) if (event.method === "item/completed") console.error(event.params.item.type);
console.log(await run.result()); // typed, or throws a HeddleError
