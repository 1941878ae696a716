// The one implementation of `Run`. Start, spawn, resume, fork and follow-up differ only in how they begin.
import { HeddleError } from "../protocol/errors.ts";
import { type Turn, wordsOf } from "../protocol/items.ts";
import { deferred, ignore } from "../support/deferred.ts";
import type { Agent } from "./definitions.ts";
import { EventQueue } from "./event-queue.ts";
import type { HeddleEvent } from "./events.ts";
import { onAbort } from "./on-abort.ts";
import type { Input, Run, RunOptions, RunThread } from "./run.ts";
import type { Watcher } from "./watched-tree.ts";

/** Starts the run's work. Returns the run's turn, or null if that is whichever ends first. */
export type Begin = (watcher: Watcher) => Promise<Turn | null>;

/** What a run needs of the thread that it runs in. */
export interface RunOwner<Output> {
  readonly agent: Agent<Output>;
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

export class TurnRun<Output> implements Run<Output>, Watcher {
  readonly approve: RunOptions["approve"];
  /** Resolves when the run is over, however it ends. */
  readonly over: Promise<void>;
  readonly #owner: RunOwner<Output>;
  readonly #events = new EventQueue();
  readonly #ending = deferred<Turn>();
  readonly #begun = deferred();
  /** Resolves once the turn's id is known, which for a spawn or a continued turn is after its reply. */
  readonly #named = deferred<string>();
  #phase: "waiting" | "beginning" | "running" | "over" = "waiting";
  #turnId: string | null = null;
  /** The end of a turn can overtake the reply that names it. */
  #endedEarly: Turn[] = [];
  #abortReason: unknown;
  #result: Promise<Output> | undefined;

  constructor(owner: RunOwner<Output>, approve: RunOptions["approve"], signals: AbortSignal[]) {
    this.#owner = owner;
    this.approve = approve;
    const unlisten = signals.map((signal) =>
      onAbort(signal, () => {
        this.#abortReason = signal.reason;
        this.interrupt().catch(ignore);
      }),
    );
    this.over = this.#ending.promise.catch(ignore).then(() => {
      for (const stop of unlisten) stop();
    });
  }

  /** Never rejects: a failure to begin is the run's result. */
  async begin(begin: Begin): Promise<void> {
    if (this.#phase !== "waiting") return;
    this.#phase = "beginning";
    try {
      const turn = await begin(this);
      if (this.#phase !== "beginning") return;
      this.#phase = "running";
      this.#turnId = turn?.id ?? this.#turnId;
      this.#begun.resolve();
      if (this.#turnId) this.#named.resolve(this.#turnId);
      const early = this.#endedEarly.splice(0).find(({ id }) => id === this.#turnId);
      const ended = turn && turn.status !== "inProgress" ? turn : early;
      if (ended) this.#end(ended);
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
      else if (turn.id === this.#turnId) this.#end(turn);
    } else if (event.method === "thread/closed" && this.#phase === "running") {
      this.fail(new HeddleError("turn_interrupted", "The run's thread was closed."));
    }
  }

  fail(error: HeddleError): void {
    this.#begun.reject(error);
    this.#named.reject(error);
    this.#end(error);
  }

  result(): Promise<Output> {
    this.#result ??= this.#ending.promise.then(({ status, error, items }) => {
      if (status === "interrupted") throw interrupted(this.#abortReason);
      if (error) throw new HeddleError("turn_failed", error.message, { cause: error });
      const answer = items.findLast(({ type }) => type === "agentMessage");
      return this.#owner.agent.output.decode(answer ? wordsOf(answer) : "").catch((thrown: unknown) => {
        throw HeddleError.from(thrown);
      });
    });
    return this.#result;
  }

  async thread(): Promise<RunThread> {
    if (!this.#owner.thread) await this.#begun.promise;
    return this.#owner.requireThread();
  }

  followUp(input: Input, { signal, approve = this.approve }: RunOptions = {}): Run<Output> {
    return this.#owner.followUp(input, { signal, approve });
  }

  async steer(input: Input): Promise<void> {
    await this.#owner.steer(input, await this.#named.promise);
  }

  async interrupt(): Promise<void> {
    if (this.#phase === "waiting") return this.fail(interrupted(this.#abortReason));
    // A run that never began has nothing to stop, and its thread may be busy with another.
    await this.#begun.promise.then(() => this.#owner.interrupt(), ignore);
  }

  [Symbol.asyncIterator](): AsyncIterator<HeddleEvent> {
    return this.#events.read();
  }

  #end(outcome: Turn | HeddleError): void {
    if (this.#phase === "over") return;
    this.#phase = "over";
    this.#owner.detach(this);
    this.#events.end();
    if (outcome instanceof HeddleError) this.#ending.reject(outcome);
    else this.#ending.resolve(outcome);
  }
}
