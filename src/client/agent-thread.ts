// One thread and the agent that it runs. Its runs take their turns one after another.
import type * as z from "zod";
import { invalidParams, invalidRequest } from "../protocol/errors.ts";
import type { Turn, UserInput } from "../protocol/items.ts";
import type { Agent } from "./definitions.ts";
import type { EventRouter } from "./event-router.ts";
import type { Input, Run, RunOptions, RunThread } from "./run.ts";
import { type Begin, type RunOwner, TurnRun } from "./turn-run.ts";
import type { TreeNode, Watcher } from "./watched-tree.ts";

const partsOf = (input: Input): z.input<typeof UserInput>[] =>
  typeof input === "string" ? [{ type: "text", text: input }] : input;

export class AgentThread<Output> implements RunOwner<Output> {
  readonly agent: Agent<Output>;
  /** Null until the thread exists. */
  thread: RunThread | null = null;
  readonly #router: EventRouter;
  #node: TreeNode | null = null;
  #earlierRuns: Promise<void> = Promise.resolve();

  constructor(router: EventRouter, agent: Agent<Output>) {
    this.#router = router;
    this.agent = agent;
  }

  run(begin: Begin, { signal, approve }: RunOptions, callerSignal?: AbortSignal): Run<Output> {
    const signals = [signal, callerSignal].filter((each) => each !== undefined);
    const run = new TurnRun(this, approve, signals);
    this.#earlierRuns = this.#earlierRuns.then(() => this.#router.admit(() => run.begin(begin))).then(() => run.over);
    return run;
  }

  /** From now on the watcher gets the events of the agent at `path`, and that agent's calls go to this agent's tools. */
  attach(watcher: Watcher, { rootId, path }: Pick<RunThread, "rootId" | "path">): TreeNode {
    const node = this.#router.treeOf(rootId).nodeAt(path);
    node.tree.openRuns++;
    node.watchers.add(watcher);
    node.agent = this.agent;
    node.ownApprove = watcher.approve;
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
    const { id: threadId, rootId } = this.requireThread();
    if (threadId !== rootId) return this.#assign(input, null);
    const { effort, output } = this.agent;
    const params = { threadId, input: partsOf(input), effort, outputSchema: output.jsonSchema };
    return (await this.#router.rpc.request("turn/start", params)).turn;
  }

  followUp(input: Input, options: RunOptions): Run<Output> {
    return this.run(async (watcher) => {
      const thread = this.requireThread();
      const { tree } = this.attach(watcher, thread);
      if (!tree.subscribed) {
        await this.#router.rpc.request("thread/resume", { threadId: thread.rootId, excludeTurns: true });
        tree.subscribed = true;
      }
      return this.startTurn(input);
    }, options);
  }

  async steer(input: Input, expectedTurnId: string): Promise<void> {
    const { id: threadId, rootId } = this.requireThread();
    if (threadId !== rootId) return void (await this.#assign(input, expectedTurnId));
    await this.#router.rpc.request("turn/steer", { threadId, input: partsOf(input), expectedTurnId });
  }

  async interrupt(): Promise<void> {
    await this.#router.rpc.request("heddle/tree/interrupt", { threadId: this.requireThread().id });
  }

  async #assign(message: Input, expectedTurnId: string | null): Promise<Turn> {
    if (typeof message !== "string") throw invalidParams("A subagent's input must be a string.");
    const params = { threadId: this.requireThread().id, message, expectedTurnId };
    return (await this.#router.rpc.request("heddle/agent/followup", params)).turn;
  }
}
