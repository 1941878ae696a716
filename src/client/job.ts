// A job: a stored root thread with no model, whose subagents a program spawns. Run again, it finds what is done by key.
import { setTimeout as sleep } from "node:timers/promises";
import pLimit, { type LimitFunction } from "p-limit";
import { ROOT_PATH } from "../protocol/agents.ts";
import { HeddleError, invalidParams, invalidRequest, messageOf } from "../protocol/errors.ts";
import type { ParamsOf, ResultOf } from "../server/methods.ts";
import { jobIdOf } from "../support/job-id.ts";
import type { Agent, SpawnOptions } from "./definitions.ts";
import type { EventRouter } from "./event-router.ts";
import { DefaultKeys } from "./keys.ts";
import { checkOptions } from "./options.ts";
import type { Run, Usage } from "./run.ts";
import { spawn } from "./spawn.ts";
import { environmentsFor, type RootOptions } from "./thread-settings.ts";
import { readUsage } from "./usage.ts";
import type { WatchedTree } from "./watched-tree.ts";

export interface JobOptions extends RootOptions {
  /** How many of its agents work at once. */
  maxRunning?: number;
}

type Opened = ResultOf<"heddle/job/open">;

/** How many agents wait in the server's queue. The rest wait here, where they have no session and no workspace. */
const MAX_QUEUED = 16;
/** A finished agent is unloaded this soon, so that memory does not grow with the job. */
const UNLOAD_DELAY_SECS = 0.05;
/** How long the server may take to notice that the job's last process has gone. */
const HANDOVER_MS = 2000;

export async function openJob(
  router: EventRouter,
  params: ParamsOf<"heddle/job/open">,
  options: JobOptions,
): Promise<Job> {
  const config = { thread_unload_delay_secs: UNLOAD_DELAY_SECS, ...params.config };
  const tree = router.treeOf(jobIdOf(params.name));
  // Counted from now, so that the end of an earlier run of this job cannot unsubscribe it meanwhile.
  tree.openRuns++;
  for (const deadline = Date.now() + HANDOVER_MS; ; await sleep(100)) {
    try {
      const opened = await router.rpc.request("heddle/job/open", { ...params, config });
      tree.subscribed = true;
      return new Job(router, params.name, opened, options);
    } catch (error) {
      if (HeddleError.from(error).code === "already_running" && Date.now() < deadline) continue;
      tree.openRuns--;
      router.releaseSoon(tree);
      throw error;
    }
  }
}

export class Job implements AsyncDisposable {
  readonly name: string;
  readonly threadId: string;
  readonly #router: EventRouter;
  readonly #opened: Opened;
  readonly #options: JobOptions;
  readonly #keys = new DefaultKeys();
  readonly #window: LimitFunction;
  /** Null once closed. */
  #tree: WatchedTree | null;

  constructor(router: EventRouter, name: string, opened: Opened, options: JobOptions) {
    this.name = name;
    this.threadId = opened.threadId;
    this.#router = router;
    this.#opened = opened;
    this.#options = options;
    this.#window = pLimit(opened.maxRunning + Math.min(opened.maxRunning, MAX_QUEUED));
    this.#tree = router.treeOf(opened.threadId);
  }

  /** Runs an agent, unless its key has an answer already. */
  spawn<Output, Context>(
    agent: Agent<Output, Context>,
    task: string,
    options: SpawnOptions<NoInfer<Context>> = {},
  ): Run<Output> {
    checkOptions("job.spawn", options);
    const { rootId } = this.#requireOpen();
    const { cwd, sandbox } = this.#options;
    const hasFiles = (cwd ?? sandbox) !== undefined || environmentsFor(agent, options).length > 0;
    const hasWorkspace = options.workspace === "worktree";
    const spawner = {
      router: this.#router,
      owner: { id: rootId, rootId, path: ROOT_PATH },
      inherited: this.#options,
      defaultKey: (identity: string) => this.#keys.next(identity),
      folder: hasFiles ? this.#opened.cwd : undefined,
      sandbox: this.#opened.readOnlyByDefault && !hasWorkspace ? ("read-only" as const) : undefined,
      window: this.#window,
      dropsUnread: true,
    };
    return spawn(spawner, agent, task, options);
  }

  /** Runs your own code, unless its result is stored. The result is always returned as JSON gives it back. */
  async step<Result>(key: string, work: () => Result | Promise<Result>): Promise<Result> {
    const tree = this.#requireOpen();
    let running = tree.steps.get(key);
    if (!running) {
      tree.openRuns++;
      running = this.#runStep(key, work).finally(() => {
        tree.steps.delete(key);
        this.#leave(tree);
      });
      tree.steps.set(key, running);
    }
    return JSON.parse(await running).value;
  }

  /** Of all its agents, in every run of the program. */
  usage(): Promise<Usage> {
    return readUsage(this.#router.rpc, { threadId: this.threadId });
  }

  /** Lets another process run the job, once the runs and steps that are under way have ended. */
  async close(): Promise<void> {
    if (this.#tree) this.#leave(this.#tree);
    this.#tree = null;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #requireOpen(): WatchedTree {
    if (!this.#tree) throw invalidRequest(`The job ${this.name} has been closed. Open it again with heddle.job().`);
    return this.#tree;
  }

  #leave(tree: WatchedTree): void {
    tree.openRuns--;
    this.#router.releaseSoon(tree);
  }

  async #runStep(key: string, work: () => unknown): Promise<string> {
    const { rpc, admit } = this.#router;
    const step = { threadId: this.threadId, key };
    const stored = (await admit(() => rpc.request("heddle/step/read", step))).result;
    if (stored !== null) return stored;
    const result = jsonOf(key, await work());
    await admit(() => rpc.request("heddle/step/save", { ...step, result }));
    return result;
  }
}

function jsonOf(key: string, value: unknown): string {
  try {
    return JSON.stringify({ value });
  } catch (error) {
    throw invalidParams(`The step ${key} has run, but its result cannot be stored as JSON: ${messageOf(error)}`);
  }
}
