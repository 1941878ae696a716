// The one implementation of `Run`. Start, spawn, resume, fork and follow-up differ only in their plan.
import { HeddleError } from "../protocol/errors.ts";
import { type Turn, wordsOf } from "../protocol/items.ts";
import { type Deferred, deferred, ignore } from "../support/deferred.ts";
import { type AnyAgent, runCheck } from "./definitions.ts";
import { EventQueue } from "./event-queue.ts";
import type { HeddleEvent } from "./events.ts";
import { onAbort } from "./on-abort.ts";
import { checkOptions } from "./options.ts";
import type { RpcClient } from "./rpc-client.ts";
import type { Input, Run, RunOptions, RunThread, Usage } from "./run.ts";
import { type TurnRef, usageOfTurns } from "./usage.ts";
import type { Watcher } from "./watched-tree.ts";

/** A run, as its plan sees it. */
export interface PlannedRun extends Watcher {
  /** Resolves when the run is over, however it ends. */
  readonly over: Promise<void>;
  /** Resolves when the run or one of its subagents first waits for a tool or an approval. */
  readonly paused: Promise<void>;
  /** Calls the plan's `begin` again, after it has returned `LATER`. */
  begin(): Promise<void>;
}

/** A run that waits for its turn to start holds no suspended call, since a job may have thousands of them. */
export const LATER = Symbol("later");

export interface RunPlan {
  /** Starts the run's work. Returns the run's turn, or null if that is whichever ends first. */
  begin(run: PlannedRun): Promise<Turn | null | typeof LATER>;
  /** Whether to begin again, after a turn that gave no acceptable answer. */
  retries?(failure: HeddleError): Promise<boolean>;
  /** The run's turns in earlier attempts and earlier processes. */
  readonly earlierTurns?: readonly TurnRef[];
  /** Whether to drop, at its end, the events of a run that nobody has begun to read. */
  readonly dropsUnread?: boolean;
}

/** What a run needs of the thread that it runs in. */
export interface RunOwner<Output> {
  readonly rpc: RpcClient;
  readonly agent: AnyAgent<Output>;
  /** Null until the thread exists. */
  readonly thread: RunThread | null;
  requireThread(): RunThread;
  followUp(input: Input, options: RunOptions): Run<Output>;
  steer(input: Input, expectedTurnId: string): Promise<void>;
  interrupt(): Promise<void>;
  detach(watcher: Watcher): void;
}

const interrupted = (cause?: unknown): HeddleError =>
  new HeddleError("turn_interrupted", "The run was interrupted.", { cause });

export class TurnRun<Output> implements Run<Output>, PlannedRun {
  readonly approve: RunOptions["approve"];
  readonly context: unknown;
  readonly over: Promise<void>;
  readonly #owner: RunOwner<Output>;
  readonly #plan: RunPlan;
  readonly #events = new EventQueue();
  readonly #ending = Promise.withResolvers<Output>();
  #paused: Deferred | undefined;
  /** These three belong to the current attempt. Its promises are made at their first use. */
  #promises: { begun: Deferred; named: Deferred<string> } | undefined;
  #turnId: string | null = null;
  /** The end of a turn can overtake the reply that names it. */
  #endedEarly: Turn[] = [];
  #phase: "waiting" | "beginning" | "running" | "checking" | "over" = "waiting";
  #isInterrupted = false;
  #abortReason: unknown;

  constructor(owner: RunOwner<Output>, plan: RunPlan, { approve, context }: RunOptions, signals: AbortSignal[]) {
    this.#owner = owner;
    this.#plan = plan;
    this.approve = approve;
    this.context = context;
    const unlisten = signals.map((signal) =>
      onAbort(signal, () => {
        this.#abortReason = signal.reason;
        this.interrupt().catch(ignore);
      }),
    );
    const release = (): void => {
      for (const stop of unlisten) stop();
    };
    this.over = this.#ending.promise.then(release, release);
  }

  get paused(): Promise<void> {
    this.#paused ??= deferred();
    return this.#paused.promise;
  }

  get #begun(): Deferred {
    this.#promises ??= { begun: deferred(), named: deferred() };
    return this.#promises.begun;
  }

  /** Resolves once the turn's id is known, which for a spawn or a continued turn is after its reply. */
  get #named(): Deferred<string> {
    this.#promises ??= { begun: deferred(), named: deferred() };
    return this.#promises.named;
  }

  /** Never rejects: a failure to begin is the run's result. */
  async begin(): Promise<void> {
    if (this.#phase !== "waiting") return;
    this.#phase = "beginning";
    try {
      const turn = await this.#plan.begin(this);
      if (this.#phase !== "beginning") return;
      if (turn === LATER) return this.#wait();
      this.#phase = "running";
      this.#turnId = turn?.id ?? this.#turnId;
      this.#begun.resolve();
      if (this.#turnId) this.#named.resolve(this.#turnId);
      const early = this.#endedEarly.splice(0).find(({ id }) => id === this.#turnId);
      const ended = turn && turn.status !== "inProgress" ? turn : early;
      if (ended) void this.#conclude(ended);
    } catch (error) {
      this.fail(HeddleError.from(error));
    }
  }

  onEvent(event: HeddleEvent, characters: number, isOwn: boolean): void {
    this.#events.push(event, characters);
    if (!isOwn) return;
    if (event.method === "turn/started" || event.method === "turn/completed") {
      const { turn } = event.params;
      this.#turnId ??= turn.id;
      if (this.#phase === "running") this.#named.resolve(this.#turnId);
      if (turn.status === "inProgress") return;
      if (this.#phase === "beginning") this.#endedEarly.push(turn);
      else if (this.#phase === "running" && turn.id === this.#turnId) void this.#conclude(turn);
    } else if (event.method === "thread/closed" && this.#phase === "running") {
      // In a cluster this can be late news of an earlier unloading, which a keyed run's plan can tell.
      void this.#conclude(new HeddleError("turn_interrupted", "The run's thread was closed."));
    }
  }

  onRequest(): void {
    this.#paused?.resolve();
  }

  /** The end of a turn that is known to have started is always told. A queued agent, or an unheard start, is lost with its node. */
  onRejoin(): void {
    if (this.#phase === "running" && this.#turnId === null && this.#plan.retries)
      void this.#conclude(new HeddleError("turn_interrupted", "The run's node was lost before its turn began."));
  }

  fail(error: HeddleError): void {
    this.#begun.reject(error);
    this.#named.reject(error);
    this.#ending.reject(error);
    this.#end();
  }

  result(): Promise<Output> {
    return this.#ending.promise;
  }

  async thread(): Promise<RunThread> {
    if (!this.#owner.thread) await this.#begun.promise;
    return this.#owner.requireThread();
  }

  followUp(input: Input, options: RunOptions = {}): Run<Output> {
    checkOptions("followUp", options);
    const { signal, approve = this.approve, context = this.context } = options;
    return this.#owner.followUp(input, { signal, approve, context });
  }

  async steer(input: Input): Promise<void> {
    await runCheck(this.#owner.agent, "checkInput", input, this.context);
    await this.#owner.steer(input, await this.#named.promise);
  }

  async interrupt(): Promise<void> {
    this.#isInterrupted = true;
    if (this.#phase === "waiting") return this.fail(interrupted(this.#abortReason));
    // A run that never began has nothing to stop, and its thread may be busy with another.
    await this.#begun.promise.then(() => this.#owner.interrupt(), ignore);
  }

  async usage(): Promise<Usage> {
    await this.#begun.promise.catch(ignore);
    const [threadId, turnId] = [this.#owner.thread?.id, this.#turnId];
    const current = threadId && turnId ? [{ threadId, turnId }] : [];
    return usageOfTurns(this.#owner.rpc, [...(this.#plan.earlierTurns ?? []), ...current]);
  }

  async diff(): Promise<string> {
    return (await this.#owner.rpc.request("heddle/workspace/diff", await this.#atRest())).diff;
  }

  async merge(): Promise<{ conflicts: string[] }> {
    return this.#owner.rpc.request("heddle/workspace/merge", await this.#atRest());
  }

  async update(): Promise<{ conflicts: string[] }> {
    return this.#owner.rpc.request("heddle/workspace/update", await this.#atRest());
  }

  async close(): Promise<void> {
    await this.over;
    const { thread, rpc } = this.#owner;
    // Only the server knows whether a root has a workspace.
    if (!thread || (!thread.branch && thread.id !== thread.rootId)) return;
    await rpc.request("heddle/workspace/close", { threadId: thread.id }).catch((error: HeddleError) => {
      if (!error.message.includes("has no workspace")) throw error;
    });
  }

  [Symbol.asyncIterator](): AsyncIterator<HeddleEvent> {
    return this.#events.read();
  }

  #wait(): void {
    if (this.#isInterrupted) this.fail(interrupted(this.#abortReason));
    else this.#phase = "waiting";
  }

  async #atRest(): Promise<{ threadId: string }> {
    await this.over;
    return { threadId: (await this.thread()).id };
  }

  async #answerOf({ status, error, items }: Turn): Promise<Output> {
    if (status === "interrupted") throw interrupted(this.#abortReason);
    if (error) {
      const code = error.codexErrorInfo === "sessionBudgetExceeded" ? "limit_reached" : "turn_failed";
      throw new HeddleError(code, error.message, { cause: error });
    }
    const { agent } = this.#owner;
    const answer = items.findLast(({ type }) => type === "agentMessage");
    const output = await agent.output.decode(answer ? wordsOf(answer) : "");
    await runCheck(agent, "checkOutput", output, this.context);
    return output;
  }

  /** Never rejects. Ends the run, or begins its next attempt. */
  async #conclude(end: Turn | HeddleError): Promise<void> {
    this.#phase = "checking";
    try {
      if (end instanceof HeddleError) throw end;
      this.#ending.resolve(await this.#answerOf(end));
      this.#end();
    } catch (thrown) {
      const failure = HeddleError.from(thrown);
      const retries = await this.#plan.retries?.(failure).catch(ignore);
      if (!retries || this.#isInterrupted || this.#phase !== "checking") return this.fail(failure);
      [this.#promises, this.#turnId, this.#phase] = [undefined, null, "waiting"];
      await this.begin();
    }
  }

  #end(): void {
    this.#phase = "over";
    this.#owner.detach(this);
    this.#events.end(this.#plan.dropsUnread);
  }
}
