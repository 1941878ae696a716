// The plan of a run that has a key: a job's agent, a tool's subagent, or a follow-up of either.
import { randomBytes } from "node:crypto";
import type { LimitFunction } from "p-limit";
import type { HeddleError } from "../protocol/errors.ts";
import { type Turn, turnError, turnOf } from "../protocol/items.ts";
import type { Task } from "../protocol/jobs.ts";
import type { ParamsOf } from "../server/methods.ts";
import type { EventRouter } from "./event-router.ts";
import type { RunThread } from "./run.ts";
import { LATER, type PlannedRun, type RunPlan } from "./turn-run.ts";
import type { TurnRef } from "./usage.ts";
import type { TreeNode, Watcher } from "./watched-tree.ts";

/** The thread in which the task's agent runs. */
export interface TaskHost {
  thread: RunThread | null;
  requireThread(): RunThread;
  attach(watcher: Watcher, place: Pick<RunThread, "rootId" | "path">): TreeNode;
}

export interface TaskTerms {
  /** The job, or the thread whose tool spawns. */
  owner: Omit<RunThread, "branch">;
  key: string;
  fingerprint: string;
  heldByCall?: string;
  message: string;
  retries: number;
  /** How to spawn its agent. A follow-up has its agent already. */
  spawn?: { name: string; params(): Partial<ParamsOf<"heddle/task/run">> };
  /** Bounds how many of a job's agents are loaded at once. */
  window?: LimitFunction;
  dropsUnread?: boolean;
}

function storedTurn({ status, text, turns }: Task): Turn {
  const turn = turnOf(turns.at(-1)?.turnId ?? "", Date.now());
  if (status === "completed")
    return {
      ...turn,
      status,
      items: [{ type: "agentMessage", id: turn.id, text: text ?? "" } as Turn["items"][number]],
    };
  return status === "failed"
    ? { ...turn, status, error: turnError(text ?? "", "other") }
    : { ...turn, status: "interrupted" };
}

export class KeyedTask implements RunPlan {
  readonly dropsUnread: boolean | undefined;
  earlierTurns: readonly TurnRef[] = [];
  readonly #router: EventRouter;
  readonly #host: TaskHost;
  readonly #terms: TaskTerms;
  readonly #checkInput: () => Promise<void>;
  #retriesLeft: number;
  /** Whether this run has asked an agent, and not only read what an earlier run left. */
  #hasAsked = false;
  #hasCheckedInput = false;
  #isAdmitted = false;
  /** Why the answer of the newest attempt was not taken. */
  #failure: HeddleError | null = null;

  constructor(router: EventRouter, host: TaskHost, terms: TaskTerms, checkInput: () => Promise<void>) {
    this.#checkInput = checkInput;
    this.#router = router;
    this.#host = host;
    this.#terms = terms;
    this.#retriesLeft = terms.retries;
    this.dropsUnread = terms.dropsUnread;
  }

  async begin(run: PlannedRun): Promise<Turn | null | typeof LATER> {
    const { spawn, message, window } = this.#terms;
    if (!this.#hasCheckedInput) await this.#checkInput();
    this.#hasCheckedInput = true;
    const task = await this.#find();
    if (task?.status === "completed" && !this.#failure) {
      this.#settleOn(task);
      return storedTurn(task);
    }
    if (task?.status === "open") return this.#ask(run, task.attempt, this.#settleOn(task), message);
    if (window && !this.#isAdmitted) {
      void window(() => this.#enter(run));
      return LATER;
    }
    const attempt = (task?.attempt ?? 0) + 1;
    if (task && this.#hasAsked) {
      const note = `Your last attempt failed: ${this.#failure?.message}\nTry the task again.\n\n`;
      return this.#ask(run, attempt, this.#settleOn(task), note + message);
    }
    // What failed in an earlier run goes to a new agent, which has the settings and limits as they are now.
    if (spawn && task?.branch) await this.#router.rpc.request("heddle/workspace/close", { threadId: task.threadId });
    return this.#ask(run, attempt, spawn ? null : this.#host.requireThread(), message);
  }

  async retries(failure: HeddleError): Promise<boolean> {
    // When a cluster loses a node, the turn reads as interrupted while its task stays open, or has completed unheard.
    if (failure.code === "turn_interrupted") return ["open", "completed"].includes((await this.#find())?.status ?? "");
    this.#failure = failure;
    return !this.#hasAsked || this.#retriesLeft-- > 0;
  }

  get #claim(): ParamsOf<"heddle/task/find"> {
    const { owner, key, fingerprint, heldByCall, spawn } = this.#terms;
    // A follow-up's answer holds only for the agent that gave it.
    return { threadId: owner.id, key: spawn ? key : this.#host.requireThread().id + key, fingerprint, heldByCall };
  }

  async #find(): Promise<Task | null> {
    const { admit, rpc } = this.#router;
    return (await admit(() => rpc.request("heddle/task/find", this.#claim))).task;
  }

  /** A run that waits for the program gives up its place, since a tool may in turn wait for another of the job's runs. */
  async #enter(run: PlannedRun): Promise<void> {
    const left = Promise.race([run.over, run.paused]);
    this.#isAdmitted = true;
    // The window may have room at once, before the run has been told to wait.
    await new Promise(setImmediate);
    await run.begin();
    await left;
  }

  #settleOn({ threadId: id, path, branch, turns }: Task): RunThread {
    this.earlierTurns = turns;
    this.#host.thread = { id, rootId: this.#terms.owner.rootId, path, branch };
    return this.#host.thread;
  }

  /** Without `agent`, a new one is spawned. */
  async #ask(run: PlannedRun, attempt: number, agent: RunThread | null, message: string): Promise<Turn | null> {
    const { owner, spawn } = this.#terms;
    const router = this.#router;
    // The name is chosen here, so the agent's node is ready for what overtakes the reply.
    const task_name = `${spawn?.name ?? "task"}__${randomBytes(6).toString("hex")}`;
    const { tree, path } = this.#host.attach(
      run,
      agent ?? { rootId: owner.rootId, path: `${owner.path}/${task_name}` },
    );
    if (agent) router.identify(tree, path, agent.id);
    await router.subscribe(tree);
    const params = { ...(!agent && spawn?.params()), ...this.#claim, attempt, agentId: agent?.id, task_name, message };
    const { task, turnId } = await router.admit(() => router.rpc.request("heddle/task/run", params));
    this.#hasAsked = true;
    const thread = this.#settleOn(task);
    if (task.status !== "open" && task.path !== path) return storedTurn(task);
    // Another run with the same key was first.
    if (task.path !== path) return this.#ask(run, task.attempt, thread, message);
    router.identify(tree, path, thread.id);
    if (task.status !== "open") return storedTurn(task);
    return turnId ? turnOf(turnId, Date.now()) : null;
  }
}
