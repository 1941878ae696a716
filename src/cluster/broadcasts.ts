// Takes what a node's manager tells all its clients to all the cluster's, once each.
import { LRUCache } from "lru-cache";
import type { Client } from "../../actors/manager/clients.ts";
import { treeIdOf } from "../protocol/thread.ts";
import { ignore } from "../support/deferred.ts";
import type { ClusterNode } from "./node.ts";
import type { Broadcast } from "./peers.ts";
import type { Tenancy } from "./tenancy.ts";

const REMEMBERED_THREADS = 100_000;

export class Broadcasts implements Client {
  readonly #node: ClusterNode;
  /** The last news of a subagent comes when the manager no longer knows its tree. */
  readonly #trees = new LRUCache<string, string>({ max: REMEMBERED_THREADS });

  constructor(node: ClusterNode) {
    this.#node = node;
    node.manager.clients.join(this);
  }

  /** A client that is linked to the thread's tree is told over its link, in order with the thread's other news. */
  send(method: string, line: string): void {
    const { threadId, thread, status } = JSON.parse(line).params;
    const tenancy = this.#tenancyOf(threadId ?? thread?.id);
    if (tenancy?.isOusted) return;
    // The failure may be a write that the fence refused, and then the rest of the tree must stop too.
    if (tenancy && status?.type === "systemError") this.#node.stopLostTrees([tenancy]).catch(ignore);
    const told = [...(tenancy?.guests ?? [])].flatMap((guest) => guest.tell(method, line) ?? []);
    this.deliver({ method, line, told });
    this.#node.peers.tell("broadcast", { method, line, told });
  }

  deliver({ method, line, told }: Broadcast): void {
    for (const { connection, clientId } of this.#node.routers)
      if (connection.greeting && !told.includes(clientId)) connection.send(method, line);
  }

  drained(): undefined {}

  #tenancyOf(threadId: string): Tenancy | undefined {
    const thread = this.#node.manager.get(threadId);
    if (thread) this.#trees.set(threadId, treeIdOf(thread.record));
    return this.#node.tenancies.get(this.#trees.get(threadId) ?? threadId);
  }
}
