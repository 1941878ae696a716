// Acting on an agent and all its descendants. The caller is in the top agent's mailbox; the others' are entered here.

import { invalidRequest } from "../../src/protocol/errors.ts";
import { isBelowProgramSpawn } from "../../src/protocol/jobs.ts";
import type { ThreadRecord } from "../../src/protocol/thread.ts";
import type { WorkspaceAction, WorkspaceResults } from "../../src/protocol/workspaces.ts";
import { logIfBug } from "../../src/support/log.ts";
import type { Span } from "../../src/tracing/span.ts";
import type { ThreadAccess, UnloadOptions } from "../thread/contract.ts";
import { type AgentNode, type AgentTree, subtreeOf } from "./agent-tree.ts";
import type { AgentServices } from "./services.ts";
import { Workspaces } from "./workspaces.ts";

const idsOf = (nodes: AgentNode[]): string[] => nodes.map(({ id }) => id);

export class Subtree {
  readonly #services: AgentServices;
  readonly #tree: AgentTree;
  readonly #top: AgentNode;
  readonly #access: ThreadAccess;
  readonly #workspaces: Workspaces;

  constructor(services: AgentServices, tree: AgentTree, top: AgentNode, access: ThreadAccess) {
    this.#services = services;
    this.#tree = tree;
    this.#top = top;
    this.#access = access;
    this.#workspaces = new Workspaces(services);
  }

  /** An agent may spawn or wake another just as it is stopped, so this repeats until it finds nothing new. */
  interrupt(): Promise<void> {
    const { threads } = this.#services;
    return this.#tree.slots.whilePaused(async () => {
      for (let busy = subtreeOf(this.#top); busy.length > 0; ) {
        await this.#forEach(busy, async ({ loaded }) => {
          await loaded?.interrupt();
          await loaded?.session?.commands.call("endProcesses").catch(logIfBug);
        });
        const stopped = new Set(busy);
        busy = subtreeOf(this.#top).filter(
          (node) =>
            node.spawning || threads.get(node.id)?.openTurnId || (node.status === "running" && !stopped.has(node)),
        );
      }
    });
  }

  /**
   * Carries on the turns that a crash cut short. Returns the ids of those agents. With `exceptKeyed`, an agent that a
   * program spawned is left until that program asks for its key again, since until then nobody would take its answer.
   */
  async continue(cause: Span | undefined, exceptKeyed = false): Promise<string[]> {
    const stored = await this.#services.store.tree(this.#tree.rootId);
    const cutShort = new Set(stored.flatMap((agent) => (agent.cutShort ? [agent.thread.id] : [])));
    const nodes = subtreeOf(this.#top).filter(
      ({ id, edge, path }) =>
        cutShort.has(id) &&
        edge !== "Closed" &&
        !(exceptKeyed && isBelowProgramSpawn(path.slice(this.#top.path.length))),
    );
    const started = await this.#forEach(nodes, async (target) => (await target.resume()).continueTurn(cause));
    return idsOf(nodes).filter((_, index) => started[index]);
  }

  /** Ends the subagents for good and frees every workspace. A root is only unloaded. */
  async close(ephemeral: boolean): Promise<void> {
    await this.#unloadThen({ closes: true }, async (nodes) => {
      const subagents = nodes.filter(({ edge }) => edge !== null);
      const failure = await this.#workspaces.free(nodes, async () => {
        if (!ephemeral && subagents.length > 0) await this.#services.store.setEdges(idsOf(subagents), "Closed");
        for (const node of subagents) node.edge = "Closed";
      });
      if (failure) throw failure;
    });
  }

  /** In these two, `record` is the top agent's. */
  actOnWorkspace<Action extends WorkspaceAction>(
    record: ThreadRecord,
    action: Action,
  ): Promise<WorkspaceResults[Action]> {
    const act = (): Promise<WorkspaceResults[Action]> => this.#workspaces.act(record, action);
    if (action === "diff" || this.#top.edge === "Closed") return act();
    if (this.#top.status === "running")
      throw invalidRequest(`${this.#top.path} is still at work. Wait for it or interrupt it, then ${action}.`);
    return this.#workspaces.exclusively(record, act);
  }

  closeWorkspace(record: ThreadRecord): Promise<void> {
    if (this.#top.edge === null) this.#workspaces.require(record);
    return this.#workspaces.exclusively(record, () => this.close(record.ephemeral));
  }

  /** These three return the ids of the threads that they changed. */
  archive(): Promise<string[]> {
    return this.#unloadThen({}, (nodes) => this.#services.store.setArchived(idsOf(nodes), true));
  }

  async unarchive(): Promise<string[]> {
    const ids = idsOf(subtreeOf(this.#top));
    await this.#services.store.setArchived(ids, false);
    return ids;
  }

  async delete(): Promise<string[]> {
    const { store, home } = this.#services;
    const { eraseExports } = await import("../../src/store/rollout/erase-exports.ts");
    return this.#unloadThen({}, async (nodes) => {
      const ids = new Set(idsOf(nodes));
      const stored = (await store.tree(this.#tree.rootId)).flatMap(({ thread }) =>
        ids.has(thread.id) ? [thread] : [],
      );
      await this.#workspaces.free(nodes, async () => {
        await store.delete([...ids]);
        for (const node of nodes) this.#tree.remove(node);
        await eraseExports(home, stored);
      });
    });
  }

  /** Stops and unloads them all, and lets none be loaded again until `record` has stored what became of them. */
  #unloadThen(options: UnloadOptions, record: (nodes: AgentNode[]) => Promise<void>): Promise<string[]> {
    return this.#tree.whileClosing(this.#top, async () => {
      await this.interrupt();
      const nodes = subtreeOf(this.#top);
      await this.#forEach(nodes, async ({ loaded }) => loaded?.unload(options));
      await record(nodes);
      return idsOf(nodes);
    });
  }

  #forEach<Result>(nodes: AgentNode[], work: (target: ThreadAccess) => Promise<Result>): Promise<Result[]> {
    return Promise.all(
      nodes.map(async (node) => {
        await node.spawning;
        return node === this.#top ? work(this.#access) : this.#services.threads.enqueue(node.id, work);
      }),
    );
  }
}
