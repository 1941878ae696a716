// Which tree a thread belongs to. That never changes, so the answer is kept.
import { LRUCache } from "lru-cache";
import { ThreadId, treeIdOf } from "../protocol/thread.ts";
import type { ClusterNode } from "./node.ts";

const REMEMBERED_THREADS = 100_000;

export class Directory {
  readonly #node: ClusterNode;
  readonly #trees = new LRUCache<string, string>({ max: REMEMBERED_THREADS });

  constructor(node: ClusterNode) {
    this.#node = node;
  }

  async treeOf(threadId: string): Promise<string | null> {
    const known = this.#trees.get(threadId);
    if (known) return known;
    const stored = await this.#node.manager.store.read(threadId);
    // An ephemeral thread is known only to the node that runs it.
    const treeId = stored ? treeIdOf(stored) : await this.treeOfLoaded(threadId);
    if (treeId) this.#trees.set(threadId, treeId);
    return treeId;
  }

  async treeOfLoaded(threadId: string): Promise<string | null> {
    if (!ThreadId.safeParse(threadId).success) return null;
    return (await this.#node.peers.gather("treeOf", threadId)).find((treeId) => treeId !== null) ?? null;
  }
}
