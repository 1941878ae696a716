// The program that killed-job.test.ts kills. Its agents call a tool, fail once, take follow-ups and feed steps.
import { appendFileSync, writeSync } from "node:fs";
import { agent, openHeddle, tool } from "heddle";
import * as z from "zod";

const double = tool({ description: "", input: z.object({ n: z.number() }), run: ({ n }) => 2 * n });
const worker = agent({ instructions: "worker", tools: { double } });
const note = (text) => writeSync(1, `${text}\n`);

await using heddle = await openHeddle();
const job = await heddle.job("killed", { maxRunning: 3 });
note("opened");
const results = await Promise.all(
  Array.from({ length: 12 }, async (_, n) => {
    const run = job.spawn(worker, `task ${n}`, { retries: 1, ...(n % 2 && { key: `odd ${n}` }) });
    const first = await run.result();
    note(`finished task ${n}`);
    const second = await run.followUp(`task ${100 + n}`).result();
    note(`finished task ${100 + n}`);
    const stepped = await job.step(`step ${n}`, () => {
      appendFileSync("steps.log", `step ${n}\n`);
      return first + second;
    });
    note(`finished step ${n}`);
    return stepped;
  }),
);
note(JSON.stringify(results));
