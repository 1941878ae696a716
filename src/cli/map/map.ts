// `heddle map`: a job with one agent for each line of stdin.
import { randomBytes } from "node:crypto";
import { answer } from "../../client/answers.ts";
import type { Agent, SpawnOptions } from "../../client/definitions.ts";
import { EventRouter } from "../../client/event-router.ts";
import { type Job, openJob } from "../../client/job.ts";
import type { RpcClient } from "../../client/rpc-client.ts";
import { agentNameFor } from "../../client/spawn.ts";
import { configOf } from "../../client/thread-settings.ts";
import { foldersFromRoot } from "../../config/repository.ts";
import { invalidRequest, messageOf } from "../../protocol/errors.ts";
import { TrackedReads } from "../../support/tracked-reads.ts";
import { greet, ownChannel } from "../channel.ts";
import { type ExecFlags, existing, limitOverridesOf, settingsOf, turnRequestOf } from "../exec/flags.ts";
import { untilSignalled } from "../signals.ts";
import { inert, spentText } from "../terminal-text.ts";
import { promptFor, readItems } from "./items.ts";
import { type ItemResult, Progress } from "./progress.ts";

export interface MapFlags extends ExecFlags {
  job?: string;
  width?: string;
  retries?: string;
  merge?: boolean;
}

interface Plan {
  name: string;
  cwd: string;
  template: string;
  items: string[];
  agent: Agent<unknown>;
  spawnOptions: SpawnOptions;
  maxRunning: number | undefined;
}

function wholeNumber(flag: string, given: string | undefined, least: number): number | undefined {
  if (given === undefined) return undefined;
  if (/^\d+$/.test(given) && Number(given) >= least) return Number(given);
  throw invalidRequest(`${flag} must be a whole number of ${least} or more, not "${given}".`);
}

async function planOf(template: string, flags: MapFlags): Promise<Plan> {
  const cwd = existing("folder", flags.cd ?? ".");
  const mayBeAnywhere = flags.skipGitRepoCheck || flags.dangerouslyBypassApprovalsAndSandbox;
  if (!mayBeAnywhere && !foldersFromRoot(new TrackedReads(), cwd, [".git"]))
    throw invalidRequest(`${cwd} is not in a git repository. To work there, add --skip-git-repo-check.`);
  if (!template.trim() || template === "-")
    throw invalidRequest("Give the prompt as an argument: stdin has the items.");
  const { worktree, merge, base, setup } = flags;
  if ((base || setup) && !worktree && !merge) throw invalidRequest("--base and --setup need --worktree.");
  // Beside a prompt that is not a thread's first, this reads the schema and leaves stdin alone.
  const jsonSchema = (await turnRequestOf(flags, template, false))?.outputSchema ?? null;
  const { model, modelProvider, sandbox } = settingsOf(flags, cwd);
  const retries = wholeNumber("--retries", flags.retries, 0);
  return {
    name: flags.job ?? `map-${randomBytes(4).toString("hex")}`,
    cwd,
    template,
    maxRunning: wholeNumber("--width", flags.width, 1),
    spawnOptions: { retries, ...((worktree || merge) && { workspace: "worktree", base, setup }) },
    agent: {
      tools: new Map(),
      output: { jsonSchema, decode: async (text) => (jsonSchema ? JSON.parse(text) : text) },
      checks: {},
      effort: undefined,
      config: {},
      settings: {
        dynamicTools: [],
        model: model ?? undefined,
        modelProvider: modelProvider ?? undefined,
        sandbox: sandbox ?? undefined,
      },
    },
    items: await readItems(),
  };
}

async function runItem(job: Job, plan: Plan, item: string, merges: boolean): Promise<ItemResult> {
  const run = job.spawn(plan.agent, promptFor(plan.template, item), { ...plan.spawnOptions, name: agentNameFor(item) });
  const thread = (): Promise<Pick<ItemResult, "threadId" | "branch">> =>
    run.thread().then(
      ({ id, branch }) => ({ threadId: id, branch: branch ?? undefined }),
      () => ({}),
    );
  try {
    const result = await run.result();
    const { conflicts = [] } = merges ? await run.merge() : {};
    await run.close();
    if (conflicts.length > 0) return { item, status: "conflict", result, conflicts, ...(await thread()) };
    return { item, status: "done", result, ...(await thread()), ...(merges && { branch: undefined }) };
  } catch (error) {
    return { item, status: "failed", error: messageOf(error), ...(await thread()) };
  }
}

/** Says whether every item is done. Once `stopped` aborts it reports nothing, since the items then only seem to fail. */
async function runItems(rpc: RpcClient, plan: Plan, flags: MapFlags, stopped: AbortSignal): Promise<boolean> {
  const { name, cwd, items, maxRunning } = plan;
  const router = new EventRouter(rpc);
  rpc.onRequest = (method, params) => answer(router, method, params);
  rpc.listen(({ method, params }) => {
    if (method === "warning") console.error(inert(String(params?.message)));
    if (method === "configWarning") console.error(inert(`${params?.summary} ${params?.details ?? ""}`));
  });
  await greet(rpc, "heddle_map", ["item/agentMessage/delta", "item/commandExecution/outputDelta"]);
  const job = await openJob(router, { ...settingsOf(flags, cwd), name, config: configOf({ maxRunning }) }, { cwd });
  console.error(inert(`Job ${name}: ${items.length} items. If it is cut short, run it again with --job ${name}.`));
  let counts: Progress["counts"];
  {
    using progress = new Progress(job, items.length, flags.json === true);
    counts = progress.counts;
    await Promise.all(
      items.map(async (item, index) => {
        const result = await runItem(job, plan, item, flags.merge === true);
        if (!stopped.aborted) progress.report(index, result);
      }),
    );
  }
  const conflicts = counts.conflict > 0 ? `, ${counts.conflict} in conflict` : "";
  console.error(
    `${counts.done} done, ${counts.failed} failed${conflicts}. The job has spent ${spentText(await job.usage())}.`,
  );
  return counts.done === items.length;
}

/** Exits with 0 only if every item is done. A signal, or a closed stdout, leaves the rest for the next run. */
export async function runMap(template: string, flags: MapFlags): Promise<void> {
  const overrides = [...(flags.config ?? []), ...limitOverridesOf(flags)];
  const plan = await planOf(template, flags);
  if (plan.items.length === 0) return console.error("No items: stdin has no line with text.");
  const stopping = new AbortController();
  const broken = new Promise((resolve) => process.stdout.on("error", resolve));
  const stopped = Promise.race([untilSignalled(), broken]).then(() => stopping.abort());
  const { rpc, close } = await ownChannel({ cwd: plan.cwd, overrides, profile: flags.profile, source: "exec" });
  try {
    process.exitCode = (await Promise.race([runItems(rpc, plan, flags, stopping.signal), stopped])) ? 0 : 1;
  } finally {
    await close();
  }
}
