// The library's handle on a server. It is an ordinary protocol client, wherever that server runs.
import type { Dashboard, DashboardOptions } from "../dashboard/dashboard.ts";
import { ROOT_PATH } from "../protocol/agents.ts";
import { invalidRequest } from "../protocol/errors.ts";
import type { Turn } from "../protocol/items.ts";
import type { ApprovalPolicy } from "../protocol/settings.ts";
import type { MethodName, ParamsOf, ResultOf } from "../server/methods.ts";
import { AgentThread } from "./agent-thread.ts";
import { answer } from "./answers.ts";
import type { Dashboards } from "./dashboards.ts";
import type { Agent } from "./definitions.ts";
import { EventRouter } from "./event-router.ts";
import type { HeddleEvent } from "./events.ts";
import type { Channel } from "./rpc-client.ts";
import type { Input, Run, RunOptions, RunThread } from "./run.ts";
import { isBelowToolSpawn, type WatchedTree } from "./watched-tree.ts";

export interface StartOptions extends RunOptions {
  cwd?: string;
  approvalPolicy?: ApprovalPolicy;
  /** Settings above config.toml, for this thread and its subagents. */
  config?: Record<string, unknown>;
}

export interface ForkOptions extends StartOptions {
  /** The last turn to keep. By default all are kept. */
  lastTurnId?: string;
}

const rootThread = (id: string): RunThread => ({ id, rootId: id, path: ROOT_PATH, branch: null });

const settingsOf = (
  { settings }: Agent<unknown>,
  { cwd, approvalPolicy, config }: StartOptions,
): ParamsOf<"thread/start"> => ({
  ...settings,
  cwd,
  approvalPolicy,
  config,
});

export class Heddle implements AsyncDisposable {
  readonly #channel: Channel;
  readonly #router: EventRouter;
  readonly #dashboards: Dashboards;

  /** The channel has been initialised. */
  constructor(channel: Channel, dashboards: Dashboards) {
    this.#dashboards = dashboards;
    this.#channel = channel;
    this.#router = new EventRouter(channel.rpc);
    channel.rpc.onRequest = (method, params) => answer(this.#router, method, params);
  }

  /** Runs an agent in a new thread. */
  start<Output>(agent: Agent<Output>, input: Input, options: StartOptions = {}): Run<Output> {
    return this.#inNewThread(agent, input, options, () => this.request("thread/start", settingsOf(agent, options)));
  }

  /** Runs an agent in a new thread that begins with another's history. */
  fork<Output>(agent: Agent<Output>, threadId: string, input: Input, options: ForkOptions = {}): Run<Output> {
    const { lastTurnId } = options;
    return this.#inNewThread(agent, input, options, () =>
      this.request("thread/fork", { ...settingsOf(agent, options), threadId, lastTurnId, excludeTurns: true }),
    );
  }

  /** Runs an agent in a stored thread. With no input, the run is that thread's last turn, carried on if it was cut. */
  resume<Output>(agent: Agent<Output>, threadId: string, input?: Input, options: StartOptions = {}): Run<Output> {
    const agentThread = new AgentThread(this.#router, agent);
    return agentThread.run(async (watcher) => {
      const { agents } = await this.request("heddle/tree/read", { threadId });
      const [top] = agents;
      if (top?.path !== ROOT_PATH)
        throw invalidRequest(`thread ${threadId} is a subagent: resume its root, or fork it`);
      // The server changes no setting of a thread that somebody watches, and that could still be this client.
      await this.#router.release(top.threadId);
      const thread = rootThread(top.threadId);
      const { tree } = agentThread.attach(watcher, thread);
      for (const each of agents) this.#router.identify(tree, each.path, each.threadId);
      const { initialTurnsPage } = await this.request("thread/resume", {
        ...settingsOf(agent, options),
        threadId,
        excludeTurns: true,
        initialTurnsPage: input === undefined ? { limit: 1, sortDirection: "desc", itemsView: "summary" } : null,
      });
      tree.subscribed = true;
      agentThread.thread = thread;
      return input === undefined
        ? this.#continueLastTurn(tree, initialTurnsPage?.data[0])
        : agentThread.startTurn(input);
    }, options);
  }

  /** Calls any method of the protocol. */
  request<Name extends MethodName>(method: Name, params: ParamsOf<Name>): Promise<ResultOf<Name>> {
    return this.#channel.rpc.request(method, params);
  }

  /** Calls `listener` with every notification that this client gets, until the returned function is called. */
  listen(listener: (event: HeddleEvent) => void): () => void {
    return this.#channel.rpc.listen((message) => {
      // A listener that throws must not keep the messages behind this one from their runs.
      if (message.id === undefined) queueMicrotask(() => listener(message as HeddleEvent));
    });
  }

  /** Serves the dashboard on loopback, until it or this handle is closed. */
  dashboard(options?: DashboardOptions): Promise<Dashboard> {
    return this.#dashboards.open(options);
  }

  /** Fails every open run. A server in this process shuts down; any other carries on. */
  async close(): Promise<void> {
    await Promise.all([this.#channel.close(), this.#dashboards.close()]);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #inNewThread<Output>(
    agent: Agent<Output>,
    input: Input,
    options: RunOptions,
    create: () => Promise<{ thread: { id: string } }>,
  ): Run<Output> {
    const agentThread = new AgentThread(this.#router, agent);
    return agentThread.run(async (watcher) => {
      agentThread.thread = rootThread((await create()).thread.id);
      agentThread.attach(watcher, agentThread.thread).tree.subscribed = true;
      return agentThread.startTurn(input);
    }, options);
  }

  async #continueLastTurn({ rootId }: WatchedTree, lastTurn: Turn | undefined): Promise<Turn | null> {
    const { continued } = await this.request("heddle/tree/continue", { threadId: rootId });
    // The tool calls that spawned these died with their process, so nobody would take their answers.
    const orphans = continued.filter((threadId) => isBelowToolSpawn(this.#router.nodeOf(threadId)?.path ?? ""));
    await Promise.all(orphans.map((threadId) => this.request("heddle/tree/interrupt", { threadId })));
    if (continued.includes(rootId)) return null;
    if (!lastTurn) throw invalidRequest(`thread ${rootId} has had no turn to carry on: give it input`);
    return lastTurn;
  }
}
