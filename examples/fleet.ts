// Moves each package of a repository to ESM. Kill it at any point and run it again: what is done stays done.
import { readdirSync } from "node:fs";
import { agent, openHeddle } from "heddle";
import * as z from "zod";

const fixer = agent({
  instructions: "Make the change, then run the package's tests.",
  sandbox: "workspace-write",
  output: z.object({ testsPass: z.boolean() }),
});

await using heddle = await openHeddle();
const job = await heddle.job("esm", { cwd: process.cwd(), maxRunning: 8, maxCostUsd: 40 });

async function move(name: string): Promise<string> {
  const run = job.spawn(fixer, `Move packages/${name} to ESM.`, { key: name, workspace: "worktree", retries: 2 });
  if (!(await run.result()).testsPass) return "its tests fail";
  const { conflicts } = await run.merge();
  if (conflicts.length > 0) return `it conflicts in ${conflicts.join(", ")}`;
  await run.close();
  return "merged";
}

await Promise.all(
  readdirSync("packages").map(async (name) => console.log(`${name}: ${await move(name).catch(String)}`)),
);
await job.step("announce", () => console.log("The job has run to its end."));
console.log(await job.usage());
