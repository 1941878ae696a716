// One thread and the agent that it runs. Its runs take their turns one after another.
import type * as z from "zod";
import { invalidParams, invalidRequest } from "../protocol/errors.ts";
import type { Turn, UserInput } from "../protocol/items.ts";
import { type AnyAgent, runCheck } from "./definitions.ts";
import type { EventRouter } from "./event-router.ts";
import { KeyedTask, type TaskTerms } from "./keyed-task.ts";
import { DefaultKeys, digest } from "./keys.ts";
import type { RpcClient } from "./rpc-client.ts";
import type { Input, Run, RunOptions, RunThread } from "./run.ts";
import { type PlannedRun, type RunOwner, type RunPlan, TurnRun } from "./turn-run.ts";
import type { TreeNode, Watcher } from "./watched-tree.ts";

const partsOf = (input: Input): z.input<typeof UserInput>[] =>
  typeof input === "string" ? [{ type: "text", text: input }] : input;

function textOf(input: Input): string {
  if (typeof input !== "string") throw invalidParams("A subagent's input must be a string.");
  return input;
}

export class AgentThread<Output> implements RunOwner<Output> {
  readonly agent: AnyAgent<Output>;
  /** Null until the thread exists. */
  thread: RunThread | null = null;
  readonly #router: EventRouter;
  #node: TreeNode | null = null;
  /** The first task of a subagent, whose follow-ups are keyed too. */
  #task: TaskTerms | undefined;
  #followUpKeys: DefaultKeys | undefined;
  #earlierRuns: Promise<void> = Promise.resolve();

  constructor(router: EventRouter, agent: AnyAgent<Output>) {
    this.#router = router;
    this.agent = agent;
  }

  get rpc(): RpcClient {
    return this.#router.rpc;
  }

  /** Runs a turn of a root thread. */
  run(input: Input | undefined, begin: RunPlan["begin"], options: RunOptions): Run<Output> {
    const checked: RunPlan["begin"] = async (run) => {
      if (input !== undefined) await runCheck(this.agent, "checkInput", input, run.context);
      return begin(run);
    };
    const run = this.#create({ begin: checked }, options);
    return this.#queue(run, () => this.#router.admit(() => run.begin()));
  }

  /** Runs a subagent's task, unless its key has an answer. */
  runTask(terms: TaskTerms, options: RunOptions, ownerSignal?: AbortSignal): Run<Output> {
    this.#task ??= terms;
    const check = (): Promise<void> => runCheck(this.agent, "checkInput", terms.message, options.context);
    const run = this.#create(new KeyedTask(this.#router, this, terms, check), options, ownerSignal);
    return this.#queue(run, () => this.#router.admitKeyed(() => run.begin()));
  }

  /** From now on the watcher gets the events of the agent at `path`, and that agent's calls go to this agent's tools. */
  attach(watcher: Watcher, { rootId, path }: Pick<RunThread, "rootId" | "path">): TreeNode {
    const node = this.#router.treeOf(rootId).nodeAt(path);
    node.tree.openRuns++;
    this.detach(watcher);
    node.claim(this.agent, watcher);
    this.#node = node;
    return node;
  }

  detach(watcher: Watcher): void {
    const node = this.#node;
    if (!node?.watchers.delete(watcher)) return;
    node.tree.openRuns--;
    this.#router.releaseSoon(node.tree);
  }

  requireThread(): RunThread {
    if (!this.thread) throw invalidRequest("This run has no thread, because the run that was to create it failed.");
    return this.thread;
  }

  async startTurn(input: Input): Promise<Turn> {
    const threadId = this.requireThread().id;
    const { effort, output } = this.agent;
    const params = { threadId, input: partsOf(input), effort, outputSchema: output.jsonSchema };
    return (await this.#router.rpc.request("turn/start", params)).turn;
  }

  followUp(input: Input, options: RunOptions): Run<Output> {
    if (this.#task) return this.runTask(this.#followUpOf(this.#task, input), options);
    const begin = async (run: PlannedRun): Promise<Turn> => {
      await this.#router.subscribe(this.attach(run, this.requireThread()).tree);
      return this.startTurn(input);
    };
    return this.run(input, begin, options);
  }

  async steer(input: Input, expectedTurnId: string): Promise<void> {
    const { id: threadId, rootId } = this.requireThread();
    if (threadId === rootId) await this.rpc.request("turn/steer", { threadId, input: partsOf(input), expectedTurnId });
    else await this.rpc.request("heddle/agent/followup", { threadId, message: textOf(input), expectedTurnId });
  }

  async interrupt(): Promise<void> {
    await this.#router.rpc.request("heddle/tree/interrupt", { threadId: this.requireThread().id });
  }

  #followUpOf({ owner, retries, dropsUnread }: TaskTerms, input: Input): TaskTerms {
    const message = textOf(input);
    const fingerprint = digest(message);
    this.#followUpKeys ??= new DefaultKeys();
    return { owner, retries, dropsUnread, message, fingerprint, key: this.#followUpKeys.next(fingerprint) };
  }

  #create(plan: RunPlan, options: RunOptions, ownerSignal?: AbortSignal): TurnRun<Output> {
    const signals = [options.signal, ownerSignal].filter((each) => each !== undefined);
    return new TurnRun(this, plan, options, signals);
  }

  #queue(run: TurnRun<Output>, begin: () => Promise<void>): Run<Output> {
    this.#earlierRuns = this.#earlierRuns.then(begin).then(() => run.over);
    return run;
  }
}
