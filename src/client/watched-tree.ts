// A root thread and its subagents, for as long as this client has a run in it or work goes on below.
import { ROOT_PATH } from "../protocol/agents.ts";
import type { HeddleError } from "../protocol/errors.ts";
import type { Agent } from "./definitions.ts";
import type { HeddleEvent } from "./events.ts";
import type { RunOptions } from "./run.ts";

export interface Watcher extends Pick<RunOptions, "approve"> {
  /** `isOwn` is false for a descendant's event. */
  onEvent(event: HeddleEvent, characters: number, isOwn: boolean): void;
  fail(error: HeddleError): void;
}

/** The suffix of the name of an agent that a tool spawned, by which it is recognised even after a restart. */
const TOOL_SPAWNED = /__[0-9a-f]{8}(\/|$)/;

export const isBelowToolSpawn = (path: string): boolean => TOOL_SPAWNED.test(path);

/** One agent in a tree. The node exists before its thread does, so that it can take events that overtake the spawn's reply. */
export class TreeNode {
  readonly tree: WatchedTree;
  readonly path: string;
  readonly parent: TreeNode | null;
  readonly watchers = new Set<Watcher>();
  /** Unset for a subagent that a model spawned, which has its parent's tools. */
  agent: Agent<unknown> | undefined;
  ownApprove: RunOptions["approve"];
  #turn: AbortController | null = null;

  constructor(tree: WatchedTree, path: string, parent: TreeNode | null) {
    this.tree = tree;
    this.path = path;
    this.parent = parent;
  }

  /** Undefined if another client, or an earlier process, defined them. */
  get tools(): Agent<unknown>["tools"] | undefined {
    const isToolSpawned = isBelowToolSpawn(this.path.slice(this.path.lastIndexOf("/")));
    return this.agent?.tools ?? (isToolSpawned ? undefined : this.parent?.tools);
  }

  get approve(): RunOptions["approve"] {
    return this.agent ? this.ownApprove : this.parent?.approve;
  }

  /** Aborts if the turn that is running now does not complete. */
  get turnSignal(): AbortSignal {
    this.#turn ??= new AbortController();
    return this.#turn.signal;
  }

  endTurn(failure: HeddleError | null): void {
    const turn = this.#turn;
    this.#turn = null;
    if (failure) turn?.abort(failure);
  }

  emit(event: HeddleEvent, characters: number): void {
    for (let node: TreeNode | null = this; node; node = node.parent) {
      for (const watcher of node.watchers) watcher.onEvent(event, characters, node === this);
    }
  }
}

export class WatchedTree {
  readonly rootId: string;
  readonly nodes = new Map<string, TreeNode>();
  readonly threadIds = new Set<string>();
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
