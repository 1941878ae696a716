// Takes each event to the runs that it belongs to, and lets go of threads whose work is done.
import pLimit from "p-limit";
import { ROOT_PATH } from "../protocol/agents.ts";
import { HeddleError } from "../protocol/errors.ts";
import { spawnOriginOf } from "../protocol/thread.ts";
import { ignore } from "../support/deferred.ts";
import type { HeddleEvent } from "./events.ts";
import type { RpcClient } from "./rpc-client.ts";
import { type Seat, WatchedTree } from "./watched-tree.ts";

/** More runs than this wait to begin, which keeps a burst far below the server's limit on open requests. */
const MAX_BEGINNING = 512;

export class Router {
  readonly rpc: RpcClient;
  readonly admit = pLimit(MAX_BEGINNING);
  readonly #trees = new Map<string, WatchedTree>();
  readonly #seats = new Map<unknown, Seat>();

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

  identify(tree: WatchedTree, path: string, threadId: string): Seat {
    const seat = tree.seatAt(path);
    tree.threadIds.add(threadId);
    this.#seats.set(threadId, seat);
    return seat;
  }

  seatOf(threadId: unknown): Seat | undefined {
    return this.#seats.get(threadId);
  }

  /** For a subagent whose turn began before this client was listening. */
  async locate(threadId: string): Promise<Seat | undefined> {
    const { thread } = await this.rpc.request("thread/read", { threadId });
    const tree = this.#trees.get(thread.sessionId);
    return tree && this.identify(tree, spawnOriginOf(thread.source)?.agent_path ?? ROOT_PATH, threadId);
  }

  /** Not at once, so that a follow-up that comes straight after a result finds the thread still subscribed. */
  releaseSoon({ rootId, openRuns }: WatchedTree): void {
    if (openRuns === 0) setImmediate(() => this.release(rootId).catch(ignore));
  }

  /** Lets the server unload a tree that has no run. It refuses while a subagent works, whose end brings a new try. */
  async release(rootId: string): Promise<void> {
    const tree = this.#trees.get(rootId);
    if (!tree || tree.openRuns > 0) return;
    tree.subscribed = false;
    const { released } = await this.rpc.request("heddle/tree/release", { threadId: rootId });
    if (!released || tree.openRuns > 0 || this.#trees.get(rootId) !== tree) return;
    this.#trees.delete(rootId);
    for (const threadId of tree.threadIds) this.#seats.delete(threadId);
  }

  #route(event: HeddleEvent, characters: number): void {
    if (event.method === "turn/started" && event.params.agent) {
      const tree = this.#trees.get(event.params.agent.rootThreadId);
      if (tree) this.identify(tree, event.params.agent.path, event.params.threadId);
    }
    const seat = "threadId" in event.params ? this.#seats.get(event.params.threadId) : undefined;
    if (!seat) return;
    if (event.method === "turn/completed") {
      const completed = event.params.turn.status === "completed";
      seat.endTurn(completed ? null : new HeddleError("turn_interrupted", "The calling turn did not complete."));
      this.releaseSoon(seat.tree);
    }
    seat.tell(event, characters);
  }

  #failAll(reason: HeddleError): void {
    const seats = [...this.#trees.values()].flatMap((tree) => [...tree.seats.values()]);
    for (const { watchers } of seats) for (const watcher of watchers) watcher.fail(reason);
    for (const seat of seats) seat.endTurn(reason);
    this.#trees.clear();
    this.#seats.clear();
  }
}
