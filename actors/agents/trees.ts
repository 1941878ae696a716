// The trees that are in memory. One is read from the store at its first use, and kept while a thread of it is loaded.

import { shuttingDown, threadNotFound } from "../../src/protocol/errors.ts";
import type { AgentLimits } from "../../src/protocol/runtime.ts";
import type { ThreadIdentity } from "../../src/protocol/thread.ts";
import type { LoadedThread } from "../thread/contract.ts";
import { type AgentNode, AgentTree } from "./agent-tree.ts";
import type { AgentServices } from "./services.ts";

type TreeServices = Pick<AgentServices, "store" | "configs" | "threads" | "isOpen">;
type Member = Pick<ThreadIdentity, "id" | "sessionId" | "ephemeral">;

export class Trees {
  readonly #services: TreeServices;
  readonly #trees = new Map<string, AgentTree>();
  readonly #loading = new Map<string, Promise<AgentTree>>();

  constructor(services: TreeServices) {
    this.#services = services;
  }

  /** A subagent's tree is always here. A root's is here only if it has needed one. */
  ofLoaded({ record }: LoadedThread): AgentTree | undefined {
    return this.#trees.get(record.sessionId);
  }

  /** A tree's loaded threads, parents first. */
  loadedIn(rootId: string): LoadedThread[] {
    return [...(this.#trees.get(rootId)?.nodes.keys() ?? [rootId])].flatMap(
      (id) => this.#services.threads.get(id) ?? [],
    );
  }

  /** Runs `work` with a thread's tree and its node in it. The tree stays in memory meanwhile. */
  async use<Result>(
    member: Member,
    work: (tree: AgentTree, node: AgentNode) => Result | Promise<Result>,
  ): Promise<Result> {
    if (!this.#services.isOpen()) throw shuttingDown();
    const rootId = member.sessionId;
    const tree = this.#trees.get(rootId) ?? (await this.#load(member));
    this.#trees.set(rootId, tree);
    tree.limits = this.#services.threads.get(rootId)?.config.runtime.agents ?? tree.limits;
    tree.users++;
    try {
      const node = tree.nodes.get(member.id);
      if (!node) throw threadNotFound(member.id);
      return await work(tree, node);
    } finally {
      tree.users--;
      this.dropIfUnused(rootId);
    }
  }

  dropIfUnused(rootId: string): void {
    const tree = this.#trees.get(rootId);
    if (!tree || tree.users > 0) return;
    for (const id of tree.nodes.keys()) if (this.#services.threads.get(id)) return;
    this.#trees.delete(rootId);
  }

  #load({ sessionId: rootId, ephemeral }: Member): Promise<AgentTree> {
    const loading =
      this.#loading.get(rootId) ?? this.#read(rootId, ephemeral).finally(() => this.#loading.delete(rootId));
    this.#loading.set(rootId, loading);
    return loading;
  }

  async #read(rootId: string, ephemeral: boolean): Promise<AgentTree> {
    const stored = ephemeral ? [] : await this.#services.store.tree(rootId);
    const onActivity = (): void => this.#services.threads.get(rootId)?.noteSubagentActivity();
    const tree = new AgentTree(rootId, await this.#limitsOf(rootId), stored, onActivity);
    const [root, node] = [this.#services.threads.get(rootId), tree.nodes.get(rootId) as AgentNode];
    if (root?.openTurnId) tree.setStatus(node, "running");
    if (root) tree.ledger.settle(node, root.spending);
    return tree;
  }

  async #limitsOf(rootId: string): Promise<AgentLimits> {
    const { store, configs } = this.#services;
    const config =
      this.#services.threads.get(rootId)?.config ?? (await configs.resolve({}, (await store.read(rootId))?.settings));
    return config.runtime.agents;
  }
}
