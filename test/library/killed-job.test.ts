import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, onTestFinished, test } from "vitest";
import { call, say, textsOf } from "../../src/testing/index.ts";
import { randomFrom } from "../simulation/random.ts";
import { makeSite } from "../support/site.ts";

const SEEDS = process.env.KILL_SEEDS?.split(",").map(Number) ?? [1, 2];
const MAX_KILLS = 5;

/** Runs the job to its end. `killAfter` gives, for each run, the count of events at which it gets SIGKILL. */
async function runToEnd(killAfter: (run: number) => number) {
  const finished = new Set<string>();
  const [repeated, failedOnce] = [[] as string[], new Set<string>()];
  let onEvent = () => {};
  const site = await makeSite({
    script(request) {
      const task = /task \d+$/.exec(textsOf(request, "user").at(-1)!)![0];
      const n = Number(task.slice("task ".length));
      if (finished.has(task)) repeated.push(task);
      onEvent();
      if (n % 5 === 0 && !failedOnce.has(task) && failedOnce.add(task)) throw new Error("a passing fault");
      const output = request.input.findLast((item) => item.output === String(2 * n))?.output;
      return [output ? say(`${task}=${output};`) : call("double", { n })];
    },
  });
  const stepsLog = join(site.cwd, "steps.log");
  for (let run = 0; ; run++) {
    writeFileSync(stepsLog, "");
    const finishedBefore = new Set(finished);
    const child = spawn(process.execPath, [join(import.meta.dirname, "killed-job.mjs")], {
      cwd: site.cwd,
      env: site.env,
      stdio: ["ignore", "pipe", "inherit"],
    });
    onTestFinished(() => void child.kill("SIGKILL"));
    let [left, last] = [killAfter(run), ""];
    onEvent = () => void (--left === 0 && child.kill("SIGKILL"));
    createInterface({ input: child.stdout }).on("line", (line) => {
      last = line;
      const done = line.replace("finished ", "");
      if (!finishedBefore.has(done) || line === "opened") onEvent();
      finished.add(done);
    });
    const [code] = await once(child, "close");
    repeated.push(
      ...readFileSync(stepsLog, "utf8")
        .split("\n")
        .filter((step) => finishedBefore.has(step)),
    );
    if (child.killed) continue;
    const client = await site.launch();
    const { threadId } = (await client.call("heddle/job/list", {})).data[0];
    const { agents } = await client.call("heddle/tree/read", { threadId });
    return { code, results: last, repeated, kills: run, agents: agents.length - 1 };
  }
}

test("a job that is killed at random points gives the results of an unbroken run, and repeats nothing that had finished", {
  timeout: 60_000 * SEEDS.length,
}, async () => {
  const unbroken = await runToEnd(() => -1);
  expect(unbroken).toMatchObject({ code: 0, agents: 12, results: expect.stringContaining("task 11=22;task 111=222;") });
  for (const seed of SEEDS) {
    const random = randomFrom(seed);
    const points = Array.from({ length: 24 }, (_, index) => index + 1);
    const broken = await runToEnd((run) => (run < MAX_KILLS ? random.pick(points) : -1));
    expect(broken, `seed ${seed}`).toMatchObject({ code: 0, results: unbroken.results, repeated: [] });
    expect(broken.kills).toBeGreaterThan(2);
    // Three tasks fail once, and one that is killed just then goes to a new agent.
    expect(broken.agents).toBeLessThanOrEqual(15);
  }
});
