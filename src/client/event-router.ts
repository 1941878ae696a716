// Takes each event to the runs that it belongs to, and unsubscribes from threads whose work is done.
import pLimit from "p-limit";
import { ROOT_PATH } from "../protocol/agents.ts";
import { HeddleError } from "../protocol/errors.ts";
import { spawnOriginOf } from "../protocol/thread.ts";
import { ignore } from "../support/deferred.ts";
import type { HeddleEvent } from "./events.ts";
import type { RpcClient } from "./rpc-client.ts";
import { type TreeNode, WatchedTree } from "./watched-tree.ts";

/** More runs and steps than this wait to begin, which keeps a burst far below the server's limit on open requests. */
const MAX_BEGINNING = 512;
const MAX_LOOK_UPS = 128;

export class EventRouter {
  readonly rpc: RpcClient;
  readonly admit = pLimit(MAX_BEGINNING);
  /** Keyed runs look up their keys a few at a time, since thousands of suspended calls would fill the heap. */
  readonly admitKeyed = pLimit(MAX_LOOK_UPS);
  readonly #trees = new Map<string, WatchedTree>();
  readonly #nodes = new Map<unknown, TreeNode>();

  constructor(rpc: RpcClient) {
    this.rpc = rpc;
    rpc.listen((message, characters) => {
      if (message.id === undefined) this.#route(message as HeddleEvent, characters);
    });
    rpc.onClose = (reason) => this.#failAll(reason);
  }

  treeOf(rootId: string): WatchedTree {
    const tree = this.#trees.get(rootId) ?? new WatchedTree(rootId);
    this.#trees.set(rootId, tree);
    this.identify(tree, ROOT_PATH, rootId);
    return tree;
  }

  identify(tree: WatchedTree, path: string, threadId: string): TreeNode {
    const node = tree.nodeAt(path);
    tree.threadIds.add(threadId);
    this.#nodes.set(threadId, node);
    return node;
  }

  nodeOf(threadId: unknown): TreeNode | undefined {
    return this.#nodes.get(threadId);
  }

  /** For a subagent whose turn began before this client was listening. */
  async locate(threadId: string): Promise<TreeNode | undefined> {
    const { thread } = await this.rpc.request("thread/read", { threadId });
    const tree = this.#trees.get(thread.sessionId);
    return tree && this.identify(tree, spawnOriginOf(thread.source)?.agent_path ?? ROOT_PATH, threadId);
  }

  async subscribe(tree: WatchedTree): Promise<void> {
    if (tree.subscribed) return;
    await this.rpc.request("thread/resume", { threadId: tree.rootId, excludeTurns: true });
    tree.subscribed = true;
  }

  /** Not at once, so that a follow-up that comes straight after a result finds the thread still subscribed. */
  releaseSoon({ rootId, openRuns }: WatchedTree): void {
    if (openRuns === 0) setImmediate(() => this.release(rootId).catch(ignore));
  }

  /** Lets the server unload a tree that has no run. The server refuses while a subagent works; the end of that turn calls this again. */
  async release(rootId: string): Promise<void> {
    const tree = this.#trees.get(rootId);
    if (!tree || tree.openRuns > 0) return;
    tree.subscribed = false;
    const { released } = await this.rpc.request("heddle/tree/release", { threadId: rootId });
    if (!released || tree.openRuns > 0 || this.#trees.get(rootId) !== tree) return;
    this.#trees.delete(rootId);
    for (const threadId of tree.threadIds) this.#nodes.delete(threadId);
  }

  #route(event: HeddleEvent, characters: number): void {
    if (event.method === "turn/started" && event.params.agent) {
      const tree = this.#trees.get(event.params.agent.rootThreadId);
      if (tree) this.identify(tree, event.params.agent.path, event.params.threadId);
    }
    const node = "threadId" in event.params ? this.#nodes.get(event.params.threadId) : undefined;
    if (!node) return;
    if (event.method === "heddle/tree/rejoined") {
      for (const watcher of [...node.tree.nodes.values()].flatMap(({ watchers }) => [...watchers])) watcher.onRejoin();
      return;
    }
    if (event.method === "turn/completed") {
      const completed = event.params.turn.status === "completed";
      node.endTurn(completed ? null : new HeddleError("turn_interrupted", "The calling turn did not complete."));
      this.releaseSoon(node.tree);
    }
    node.emit(event, characters);
  }

  #failAll(reason: HeddleError): void {
    const nodes = [...this.#trees.values()].flatMap((tree) => [...tree.nodes.values()]);
    for (const { watchers } of nodes) for (const watcher of watchers) watcher.fail(reason);
    for (const node of nodes) node.endTurn(reason);
    this.#trees.clear();
    this.#nodes.clear();
  }
}
