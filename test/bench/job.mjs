// `node test/bench/job.mjs [AGENTS...]`: a job of one-turn agents, and the same job run again, each in a new process.
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { agent, openHeddle } from "heddle";

async function program({ home, config, agents }) {
  const worker = agent({ instructions: "Answer in a word." });
  await using heddle = await openHeddle({ home, config });
  const [startedAtMs, cpuBefore] = [performance.now(), process.cpuUsage()];
  const job = await heddle.job("bench", { maxRunning: 64 });
  await Promise.all(Array.from({ length: agents }, (_, index) => job.spawn(worker, `Item ${index}`).result()));
  const { user, system } = process.cpuUsage(cpuBefore);
  const each = (ms) => Number((ms / agents).toFixed(3));
  const peakMb = Math.round(process.resourceUsage().maxRSS / 1024);
  return { msEach: each(performance.now() - startedAtMs), cpuMsEach: each((user + system) / 1000), peakMb };
}

async function measure(agents) {
  const { say, startModel } = await import("heddle/testing");
  let calls = 0;
  await using model = await startModel(() => [say(`Answer ${++calls}`)], { record: false });
  const home = mkdtempSync(join(tmpdir(), "heddle-bench-"));
  const env = { ...process.env, BENCH_JOB: JSON.stringify({ home, config: model.config, agents }) };
  for (const run of ["first", "again"]) {
    calls = 0;
    const { stdout } = await promisify(execFile)(process.execPath, [import.meta.filename], { env });
    console.log(JSON.stringify({ agents, run, modelCalls: calls, ...JSON.parse(stdout) }));
  }
  rmSync(home, { recursive: true });
}

if (process.env.BENCH_JOB) console.log(JSON.stringify(await program(JSON.parse(process.env.BENCH_JOB))));
else
  for (const agents of process.argv.length > 2 ? process.argv.slice(2) : [1000, 10_000]) await measure(Number(agents));
