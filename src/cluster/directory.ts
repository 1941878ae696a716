// Which tree a thread belongs to. That never changes, so the answer is kept.
import { LRUCache } from "lru-cache";
import { ThreadId, treeIdOf } from "../protocol/thread.ts";
import type { TreeDirectory } from "../server/routing.ts";
import type { Store } from "../store/store.ts";

const REMEMBERED_THREADS = 100_000;

/** Each node's answer: the id of the thread's tree, if it has the thread loaded. */
type AskNodes = (threadId: string) => Promise<(string | null)[]>;

export class Directory implements TreeDirectory {
  readonly home: string;
  readonly store: Store;
  readonly #askNodes: AskNodes;
  readonly #trees = new LRUCache<string, string>({ max: REMEMBERED_THREADS });

  constructor({ home, store }: Pick<TreeDirectory, "home" | "store">, askNodes: AskNodes) {
    this.home = home;
    this.store = store;
    this.#askNodes = askNodes;
  }

  async treeOf(threadId: string): Promise<string | null> {
    const known = this.#trees.get(threadId);
    if (known) return known;
    const stored = await this.store.read(threadId);
    // An ephemeral thread is known only to the node that runs it.
    const treeId = stored ? treeIdOf(stored) : await this.treeOfLoaded(threadId);
    if (treeId) this.#trees.set(threadId, treeId);
    return treeId;
  }

  async treeOfLoaded(threadId: string): Promise<string | null> {
    if (!ThreadId.safeParse(threadId).success) return null;
    return (await this.#askNodes(threadId)).find((treeId) => treeId !== null) ?? null;
  }
}
