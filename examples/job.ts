// Reviews every file, 32 at a time. Kill it and run it again: no finished agent is asked twice.
import { globSync } from "node:fs";
import { agent, openHeddle } from "heddle";
import * as z from "zod";

const output = z.object({ bugs: z.array(z.string()) });
const reviewer = agent({ instructions: "Find the bugs in one file.", sandbox: "read-only", output });

await using heddle = await openHeddle(); // in this process; connect(url) gives the same interface
const job = await heddle.job("review", { maxRunning: 32 }); // the same name is the same job
const runs = globSync("src/**/*.ts").map((path) => job.spawn(reviewer, `Review ${path}.`, { key: path, retries: 2 }));
for (const run of runs) console.log((await run.result()).bugs); // typed; stored answers cost no model call
console.log(await job.usage());
