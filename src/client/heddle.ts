// The library's handle on a server. It is an ordinary protocol client, wherever that server runs.
import type { Dashboard, DashboardOptions } from "../dashboard/dashboard.ts";
import { ROOT_PATH } from "../protocol/agents.ts";
import { invalidParams, invalidRequest } from "../protocol/errors.ts";
import type { Turn } from "../protocol/items.ts";
import type { Decision, PendingRequest } from "../protocol/pending.ts";
import type { MethodName, ParamsOf, ResultOf } from "../server/methods.ts";
import { AgentThread } from "./agent-thread.ts";
import { answer } from "./answers.ts";
import type { Dashboards } from "./dashboards.ts";
import type { Agent, AnyAgent } from "./definitions.ts";
import { EventRouter } from "./event-router.ts";
import type { ApprovalRequest, HeddleEvent } from "./events.ts";
import { type Job, type JobOptions, openJob } from "./job.ts";
import { checkOptions } from "./options.ts";
import type { Channel } from "./rpc-client.ts";
import type { Input, Run, RunOptions, RunThread, WorkspaceOptions } from "./run.ts";
import { configOf, type RootOptions, rootSettings } from "./thread-settings.ts";
import type { WatchedTree } from "./watched-tree.ts";

export interface StartOptions<Context = unknown> extends RootOptions<Context>, WorkspaceOptions {}

export interface ForkOptions<Context = unknown> extends RootOptions<Context> {
  /** The last turn to keep. By default all are kept. */
  lastTurnId?: string;
}

/** An approval that waits for an answer. */
export type PendingApproval = ApprovalRequest & Omit<PendingRequest, "method" | "params">;

/** The options may be left out, unless the agent's tools need a context. */
type OptionsFor<Options, Context> = undefined extends Context
  ? [options?: Options]
  : [options: Options & { context: Context }];

const rootThread = (id: string): RunThread => ({ id, rootId: id, path: ROOT_PATH, branch: null });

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
  start<Output, Context>(
    agent: Agent<Output, Context>,
    input: Input,
    ...rest: OptionsFor<StartOptions<NoInfer<Context>>, Context>
  ): Run<Output> {
    const options: StartOptions = rest[0] ?? {};
    checkOptions("start", options);
    const { workspace, base, setup } = options;
    return this.#inNewThread(agent, input, options, () =>
      this.request("thread/start", { ...rootSettings(agent, options), workspace, base, setup }),
    );
  }

  /** Opens the job of this name, or makes it. One process at a time can have it open. */
  async job(name: string, options: JobOptions = {}): Promise<Job> {
    if (typeof name !== "string") throw invalidParams("A job needs a name, as a string.");
    checkOptions("job", options);
    const { cwd, sandbox, approvalPolicy } = options;
    return openJob(this.#router, { name, cwd, sandbox, approvalPolicy, config: configOf(options) }, options);
  }

  /** The approvals that wait for an answer, in any process on this store; or those at and below one thread. */
  async pending(threadId?: string): Promise<PendingApproval[]> {
    return (await this.request("heddle/pending/list", { threadId })).data as PendingApproval[];
  }

  /** Answers one of them. If its run is not running now, the answer is kept until that is carried on. */
  async answer(id: string, decision: Decision): Promise<void> {
    await this.request("heddle/pending/answer", { id, result: { decision } });
  }

  /** Runs an agent in a new thread that begins with another's history. */
  fork<Output, Context>(
    agent: Agent<Output, Context>,
    threadId: string,
    input: Input,
    ...rest: OptionsFor<ForkOptions<NoInfer<Context>>, Context>
  ): Run<Output> {
    const options: ForkOptions = rest[0] ?? {};
    checkOptions("fork", options);
    const { lastTurnId } = options;
    return this.#inNewThread(agent, input, options, () =>
      this.request("thread/fork", { ...rootSettings(agent, options), threadId, lastTurnId, excludeTurns: true }),
    );
  }

  /** Runs an agent in a stored thread. With no input, the run is that thread's last turn, carried on if it was cut. */
  resume<Output, Context>(
    agent: Agent<Output, Context>,
    threadId: string,
    input?: Input,
    options: RootOptions<NoInfer<Context>> = {},
  ): Run<Output> {
    checkOptions("resume", options);
    const agentThread = new AgentThread(this.#router, agent);
    return agentThread.run(
      input,
      async (watcher) => {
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
          ...rootSettings(agent, options),
          threadId,
          excludeTurns: true,
          initialTurnsPage: input === undefined ? { limit: 1, sortDirection: "desc", itemsView: "summary" } : null,
        });
        tree.subscribed = true;
        agentThread.thread = thread;
        return input === undefined
          ? this.#continueLastTurn(tree, initialTurnsPage?.data[0])
          : agentThread.startTurn(input);
      },
      options,
    );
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
    checkOptions("dashboard", options ?? {});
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
    agent: AnyAgent<Output>,
    input: Input,
    options: RunOptions,
    create: () => Promise<{ thread: { id: string } }>,
  ): Run<Output> {
    const agentThread = new AgentThread(this.#router, agent);
    return agentThread.run(
      input,
      async (watcher) => {
        agentThread.thread = rootThread((await create()).thread.id);
        agentThread.attach(watcher, agentThread.thread).tree.subscribed = true;
        return agentThread.startTurn(input);
      },
      options,
    );
  }

  async #continueLastTurn({ rootId }: WatchedTree, lastTurn: Turn | undefined): Promise<Turn | null> {
    const { continued } = await this.request("heddle/tree/continue", { threadId: rootId, exceptKeyed: true });
    if (continued.includes(rootId)) return null;
    if (!lastTurn) throw invalidRequest(`thread ${rootId} has had no turn to carry on: give it input`);
    return lastTurn;
  }
}
