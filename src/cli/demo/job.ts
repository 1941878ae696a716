// A job mends a repository, one agent and workspace to a package. It is killed midway, and run again.
import { join } from "node:path";
import * as z from "zod";
import { Dashboards } from "../../client/dashboards.ts";
import { agent } from "../../client/definitions.ts";
import { Heddle } from "../../client/heddle.ts";
import { shuttingDown } from "../../protocol/errors.ts";
import { check, duration, print, withProgress } from "./report.ts";
import { countPassing, fixerScript, makeRepository, PACKAGES, packageOf } from "./repository.ts";
import type { DemoServer, DemoSetup } from "./setup.ts";

const MAX_RUNNING = 3;

const fixer = agent({
  instructions: "Make the package's test pass.",
  sandbox: "workspace-write",
  output: z.object({ testsPass: z.boolean() }),
});

/** The whole program. It is the same before the kill and after it. */
async function fixPackages(server: DemoServer, cwd: string, onAnswer: (name: string) => void): Promise<void> {
  const noDashboards = new Dashboards(() => Promise.reject(shuttingDown()));
  const heddle = new Heddle({ rpc: server.rpc, close: () => server.kill() }, noDashboards);
  await using job = await heddle.job("fix-packages", { cwd, maxRunning: MAX_RUNNING, approvalPolicy: "never" });
  await Promise.all(
    PACKAGES.map(async (name) => {
      const run = job.spawn(fixer, `Fix packages/${name}.`, { key: name, workspace: "worktree" });
      const { testsPass } = await run.result();
      onAnswer(name);
      if (testsPass) await run.merge();
      await run.close();
    }),
  );
}

export async function runJob({ model, workspace }: DemoSetup, server: DemoServer): Promise<void> {
  const [cwd, total] = [join(workspace, "shop"), PACKAGES.length];
  const [finished, askedAgain] = [new Set<string>(), new Set<string>()];
  model.script = (request) => {
    if (finished.has(packageOf(request))) askedAgain.add(packageOf(request));
    return fixerScript(request);
  };
  print(`\n1. A job fixes ${total} packages, ${MAX_RUNNING} at a time, each agent in its own sandboxed workspace`);
  await makeRepository(cwd);
  print(`  The tests of ${await countPassing(cwd)} of ${total} packages pass.`);

  let killing: Promise<void> | undefined;
  await withProgress("packages", total, (advance) =>
    fixPackages(server, cwd, (name) => {
      advance();
      if (finished.add(name).size >= total / 2) killing ??= server.kill();
    }).catch((error: unknown) => killing ?? Promise.reject(error)),
  );
  print(`  Killed it with SIGKILL when ${finished.size} agents had finished.`);

  await server.start();
  const againMs = await withProgress("packages", total, (advance) => fixPackages(server, cwd, advance));
  print(`  Ran the same program again. It carried on the rest, and merged their work, in ${duration(againMs)}.`);
  const passing = await countPassing(cwd);
  check(`the tests of ${passing} of ${total} packages pass in the repository`, passing === total);
  check("no finished agent was asked twice", askedAgain.size === 0);
}
