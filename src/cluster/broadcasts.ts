// Passes this node's broadcasts on to every client of the cluster, once each.
import { LRUCache } from "lru-cache";
import type { Client } from "../../actors/clients/client.ts";
import type { Threads } from "../../actors/thread/contract.ts";
import { treeIdOf } from "../protocol/thread.ts";
import type { HostedTree } from "./hosted-tree.ts";
import type { OwnClient } from "./router.ts";

const REMEMBERED_THREADS = 100_000;

export interface Broadcast {
  method: string;
  line: string;
  /** The ids of the clients that have it already. */
  told: string[];
}

export interface BroadcastParts {
  threads: Pick<Threads, "get">;
  hostedTrees: ReadonlyMap<string, HostedTree>;
  ownClients: ReadonlySet<OwnClient>;
  tellOtherNodes(broadcast: Broadcast): void;
  /** Stops the tree if another node has taken it. */
  checkOwnership(tree: HostedTree): void;
}

export class Broadcasts implements Client {
  readonly #parts: BroadcastParts;
  /** Each thread's tree is remembered, since the last broadcast about a subagent comes after it has been unloaded. */
  readonly #treeIds = new LRUCache<string, string>({ max: REMEMBERED_THREADS });

  constructor(parts: BroadcastParts) {
    this.#parts = parts;
  }

  /** A client that is linked to the thread's tree is told over its link, in order with the thread's other events. */
  send(method: string, line: string): void {
    const { threadId, thread, status } = JSON.parse(line).params;
    const tree = this.#hostedTreeOf(threadId ?? thread?.id);
    if (tree?.isSuperseded) return;
    // The failure may be a write that the fence refused, and then the rest of the tree must stop too.
    if (tree && status?.type === "systemError") this.#parts.checkOwnership(tree);
    const told = [...(tree?.clients ?? [])].flatMap((client) => client.tell(method, line) ?? []);
    this.deliver({ method, line, told });
    this.#parts.tellOtherNodes({ method, line, told });
  }

  /** Tells this node's own clients. */
  deliver({ method, line, told }: Broadcast): void {
    for (const { connection, clientId } of this.#parts.ownClients)
      if (connection.info && !told.includes(clientId)) connection.send(method, line);
  }

  #hostedTreeOf(threadId: string): HostedTree | undefined {
    const thread = this.#parts.threads.get(threadId);
    if (thread) this.#treeIds.set(threadId, treeIdOf(thread.record));
    return this.#parts.hostedTrees.get(this.#treeIds.get(threadId) ?? threadId);
  }
}
