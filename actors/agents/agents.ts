// Agent control: what a session's collaboration tools do to its tree, and how a session's news changes the tree.
import type { AgentStatus } from "../../src/protocol/agents.ts";
import { invalidRequest } from "../../src/protocol/errors.ts";
import type { LiveThread } from "../manager/live-thread.ts";
import type { Manager } from "../manager/manager.ts";
import type { AgentHandle } from "../session/contract.ts";
import type { AgentNode, AgentTree } from "./agent-tree.ts";
import { ensureLoaded, Post } from "./post.ts";
import { type ClientSpawnOptions, spawnAgent } from "./spawn-agent.ts";
import { closeSubtree, discardWorktrees, interruptAgent } from "./subtree.ts";
import { Trees } from "./trees.ts";

const handleOf = ({ id, path, status }: AgentNode): AgentHandle => ({ threadId: id, path, status });

export class Agents {
  readonly trees: Trees;
  readonly post: Post;
  readonly #manager: Manager;

  constructor(manager: Manager) {
    this.#manager = manager;
    this.trees = new Trees(manager);
    this.post = new Post(manager);
  }

  spawn(parent: LiveThread, options: ClientSpawnOptions): Promise<AgentHandle> {
    return this.trees.use(parent.record, async (tree) =>
      handleOf(await spawnAgent(this.#manager, tree, parent, options)),
    );
  }

  address(caller: LiveThread, target: string, forTask: boolean): Promise<AgentHandle> {
    return this.#actOn(caller, target, async (tree, node) => {
      if (!forTask) return;
      if (node.id === tree.rootId) throw invalidRequest("The root takes no tasks from agents. Use send_message.");
      if (node.status !== "running") tree.checkRoomToRun();
      await this.#manager.queue.run(node.id, () => ensureLoaded(this.#manager, node.id));
    });
  }

  interrupt(caller: LiveThread, target: string): Promise<AgentHandle> {
    return this.#actOn(caller, target, async (tree, node) => {
      if (node.id === caller.id || node.id === tree.rootId)
        throw invalidRequest("An agent cannot interrupt itself or the root.");
      await this.#manager.queue.run(node.id, () => interruptAgent(this.#manager, node));
    });
  }

  close(caller: LiveThread, target: string): Promise<AgentHandle> {
    return this.#actOn(caller, target, async (tree, node) => {
      if (!node.ancestors.some(({ id }) => id === caller.id))
        throw invalidRequest("An agent can close only its own descendants.");
      await this.#manager.queue.run(node.id, () => closeSubtree(this.#manager, tree, node, caller.record.ephemeral));
    });
  }

  list(caller: LiveThread, pathPrefix: string | null): Promise<AgentHandle[]> {
    return this.trees.use(caller.record, (tree, node) => {
      const prefix = !pathPrefix || pathPrefix.startsWith("/") ? (pathPrefix ?? "") : `${node.path}/${pathPrefix}`;
      const within = `${prefix.replace(/\/$/, "")}/`;
      return [...tree.nodes.values()]
        .filter(({ path, edge }) => edge !== "Closed" && `${path}/`.startsWith(within))
        .map(handleOf);
    });
  }

  noteStatus(thread: LiveThread, status: AgentStatus): void {
    this.#withNode(thread, (tree, node) => tree.setStatus(node, status));
  }

  settle(thread: LiveThread): void {
    this.#withNode(thread, (tree, node) => tree.ledger.settle(node, thread.tokens));
  }

  /** Frees what a session held in its tree, since one that crashed cannot. */
  noteSessionEnd(thread: LiveThread): void {
    this.#withNode(thread, (tree, node) => {
      tree.places.leave(node.id);
      tree.ledger.settle(node, thread.tokens);
    });
    this.noteNothingToDo(thread);
  }

  /** An agent that was taken for running is not. */
  noteNothingToDo(thread: LiveThread): void {
    this.#withNode(thread, (tree, node) => node.status === "running" && tree.setStatus(node, "interrupted"));
  }

  /** Nothing could reach an ephemeral agent once its parent is gone, and nothing could bring one back. */
  async dropEphemeralBelow(thread: LiveThread, because: string | undefined): Promise<void> {
    const manager = this.#manager;
    const node = this.trees.ofLoaded(thread)?.nodes.get(thread.id);
    if (!node) return;
    node.edge &&= "Closed";
    for (const { id, spawning } of node.children.values()) {
      await spawning;
      const child = manager.get(id);
      if (child) await manager.queue.run(id, () => manager.unload(child, { closes: true, because }));
    }
    await discardWorktrees(manager, [node]);
  }

  #withNode(thread: LiveThread, work: (tree: AgentTree, node: AgentNode) => void): void {
    const tree = this.trees.ofLoaded(thread);
    const node = tree?.nodes.get(thread.id);
    if (tree && node) work(tree, node);
  }

  /** Returns the target as it stood before. */
  #actOn(
    caller: LiveThread,
    target: string,
    work: (tree: AgentTree, node: AgentNode) => Promise<void>,
  ): Promise<AgentHandle> {
    return this.trees.use(caller.record, async (tree, from) => {
      await tree.find(from, target).spawning;
      const node = tree.find(from, target);
      const before = handleOf(node);
      await work(tree, node);
      return before;
    });
  }
}
