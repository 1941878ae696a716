// A root thread and its subagents, for as long as this client has a run in it or work goes on below.
import { ROOT_PATH } from "../protocol/agents.ts";
import type { HeddleError } from "../protocol/errors.ts";
import { isBelowProgramSpawn } from "../protocol/jobs.ts";
import { type Deferred, deferred } from "../support/deferred.ts";
import type { AnyAgent } from "./definitions.ts";
import type { HeddleEvent } from "./events.ts";
import { CallKeys } from "./keys.ts";
import type { RunOptions } from "./run.ts";

export interface Watcher extends Pick<RunOptions, "approve" | "context"> {
  /** `isOwn` is false for a descendant's event. */
  onEvent(event: HeddleEvent, characters: number, isOwn: boolean): void;
  /** It or a descendant waits for this program: for a tool, or an approval. */
  onRequest(): void;
  /** The link to a cluster's node was made again, so events may be missing. */
  onRejoin(): void;
  fail(error: HeddleError): void;
}

/** One agent in a tree. The node exists before its thread does, so that it can take events that overtake the spawn's reply. */
export class TreeNode {
  readonly tree: WatchedTree;
  readonly path: string;
  readonly parent: TreeNode | null;
  readonly watchers = new Set<Watcher>();
  /** Unset for a subagent that a model spawned, which has its parent's. */
  #run: ({ agent: AnyAgent } & Pick<RunOptions, "approve" | "context">) | undefined;
  #claimed: Deferred | undefined;
  #callKeys: CallKeys | undefined;
  #turn: AbortController | null = null;

  constructor(tree: WatchedTree, path: string, parent: TreeNode | null) {
    this.tree = tree;
    this.path = path;
    this.parent = parent;
  }

  /** Undefined if another client, or an earlier process, defined it. */
  get agent(): AnyAgent | undefined {
    return this.#run?.agent ?? (this.#isProgramSpawned ? undefined : this.parent?.agent);
  }

  get approve(): RunOptions["approve"] {
    return this.#run ? this.#run.approve : this.parent?.approve;
  }

  get context(): unknown {
    return this.#run ? this.#run.context : this.parent?.context;
  }

  /**
   * An agent that a program spawned may have worked on while that program was away. Its requests are kept until the
   * program asks for its key again, and so says which tools and callbacks answer them.
   */
  get claimed(): Promise<void> | undefined {
    if (this.#run) return undefined;
    if (!this.#isProgramSpawned) return this.parent?.claimed;
    this.#claimed ??= deferred();
    return this.#claimed.promise;
  }

  get callKeys(): CallKeys {
    this.#callKeys ??= new CallKeys();
    return this.#callKeys;
  }

  get #isProgramSpawned(): boolean {
    return isBelowProgramSpawn(this.path.slice(this.path.lastIndexOf("/")));
  }

  claim(agent: AnyAgent, watcher: Watcher): void {
    this.watchers.add(watcher);
    this.#run = { agent, approve: watcher.approve, context: watcher.context };
    this.#claimed?.resolve();
  }

  noteRequest(): void {
    for (const watcher of this.watchers) watcher.onRequest();
    this.parent?.noteRequest();
  }

  /** Aborts if the turn that is running now does not complete. */
  get turnSignal(): AbortSignal {
    this.#turn ??= new AbortController();
    return this.#turn.signal;
  }

  endTurn(failure: HeddleError | null): void {
    const turn = this.#turn;
    this.#turn = null;
    this.#callKeys = undefined;
    if (failure) turn?.abort(failure);
  }

  emit(event: HeddleEvent, characters: number): void {
    if (event.method === "item/completed") this.#callKeys?.release(event.params.item.id);
    for (let node: TreeNode | null = this; node; node = node.parent) {
      for (const watcher of node.watchers) watcher.onEvent(event, characters, node === this);
    }
  }
}

export class WatchedTree {
  readonly rootId: string;
  readonly nodes = new Map<string, TreeNode>();
  readonly threadIds = new Set<string>();
  /** A job's steps that are under way, each to its result as JSON. */
  readonly steps = new Map<string, Promise<string>>();
  /** An open job and a step count as runs too. */
  openRuns = 0;
  /** False when the server may have stopped sending its events. */
  subscribed = false;

  constructor(rootId: string) {
    this.rootId = rootId;
  }

  nodeAt(path: string): TreeNode {
    const node =
      this.nodes.get(path) ??
      new TreeNode(
        this,
        path,
        path.length > ROOT_PATH.length ? this.nodeAt(path.slice(0, path.lastIndexOf("/"))) : null,
      );
    this.nodes.set(path, node);
    return node;
  }
}
