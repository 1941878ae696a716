// Agent control: what sessions and clients may do to a subagent tree, and how its threads keep it up to date.

import { composeMail } from "../../src/model/conversation/mail.ts";
import type { AgentReport, AgentStatus } from "../../src/protocol/agents.ts";
import { invalidRequest } from "../../src/protocol/errors.ts";
import type { Turn } from "../../src/protocol/items.ts";
import { spawnOriginOf, type ThreadRecord } from "../../src/protocol/thread.ts";
import { NO_SPENDING, type Price, sum, type Usage, usageOf } from "../../src/protocol/usage.ts";
import type { WorkspaceAction, WorkspaceResults } from "../../src/protocol/workspaces.ts";
import type { AddressedMail } from "../../src/store/store.ts";
import { logIfBug } from "../../src/support/log.ts";
import type { AgentHandle } from "../session/contract.ts";
import type { LoadedThread, ThreadAccess } from "../thread/contract.ts";
import type { AgentRequests, DeliveryOptions, TreeMembership } from "../thread/services.ts";
import type { Placement } from "../thread/spawn-request.ts";
import { type AgentNode, type AgentTree, subtreeOf } from "./agent-tree.ts";
import { MailDelivery } from "./mail-delivery.ts";
import { review } from "./reviewer.ts";
import type { AgentServices } from "./services.ts";
import { type ClientSpawnOptions, spawnAgent } from "./spawn-agent.ts";
import { Subtree } from "./subtree.ts";
import { Tasks } from "./tasks.ts";
import { Trees } from "./trees.ts";
import { Workspaces } from "./workspaces.ts";

const handleOf = ({ id, path, status }: AgentNode): AgentHandle => ({ threadId: id, path, status });

export class Agents implements AgentRequests, TreeMembership {
  readonly trees: Trees;
  readonly workspaces: Workspaces;
  readonly tasks: Tasks;
  readonly #services: AgentServices;
  readonly #mail: MailDelivery;

  constructor(services: AgentServices) {
    this.#services = services;
    this.trees = new Trees(services);
    this.workspaces = new Workspaces(services);
    this.workspaces.recover().catch(logIfBug);
    this.tasks = new Tasks(services, this.trees);
    this.#mail = new MailDelivery(services, this.trees);
  }

  // What clients ask.

  /** `record` is that of `target`. */
  withSubtree<Result>(
    target: ThreadAccess,
    record: ThreadRecord,
    work: (subtree: Subtree) => Promise<Result>,
  ): Promise<Result> {
    return this.trees.use(record, (tree, top) => work(new Subtree(this.#services, tree, top, target)));
  }

  /** What each agent at or below a thread is doing. It enters no mailbox, so a stuck one cannot hold it up. */
  report(record: ThreadRecord): Promise<AgentReport[]> {
    return this.trees.use(record, (tree, top) => {
      const nodes = subtreeOf(top).filter(({ spawning }) => !spawning);
      return Promise.all(
        nodes.map(async (node) => {
          const asked = this.#services.threads.get(node.id)?.session?.commands.call("report");
          return tree.reportOf(node, await asked?.catch(logIfBug));
        }),
      );
    });
  }

  /** What a thread and its descendants have cost. For one turn, that includes the agents spawned until the next. */
  async usage(record: ThreadRecord, turnId: string | null): Promise<Usage> {
    if (turnId !== null && record.ephemeral) throw invalidRequest("An ephemeral thread keeps no usage by turn.");
    const turn = turnId === null ? null : await this.#services.store.turnSpending(record.id, turnId);
    return this.trees.use(record, ({ ledger }, top) => {
      const isOfTurn = ({ createdAtMs }: AgentNode): boolean =>
        !turn || (createdAtMs >= turn.fromMs && createdAtMs < turn.untilMs);
      const below = [...top.children.values()].filter(isOfTurn).flatMap(subtreeOf);
      const all = [turn?.spending ?? ledger.spendingOf(top), ...below.map((node) => ledger.spendingOf(node))];
      return usageOf(all.reduce(sum, NO_SPENDING));
    });
  }

  /** Gives a subagent its next task, in its parent's name. */
  assign(target: ThreadAccess, record: ThreadRecord, message: string, expectedTurnId: string | null): Promise<Turn> {
    return this.trees.use(record, async (tree, { ancestors: [parent], path, status }) => {
      if (!parent) throw invalidRequest(`thread ${record.id} is no subagent: give it input with turn/start`);
      // This refuses an agent that has been closed.
      tree.find(parent, path);
      if (status !== "running") tree.checkRoomToRun();
      const { commands } = await (await target.resume()).ensureSession();
      return commands.call("assign", composeMail("NEW_TASK", parent.path, path, message), expectedTurnId);
    });
  }

  // What sessions ask.

  spawn(parent: LoadedThread, options: ClientSpawnOptions): Promise<AgentHandle> {
    return this.trees.use(parent.record, async (tree) =>
      handleOf(await spawnAgent(this.#services, tree, parent, options)),
    );
  }

  address(caller: LoadedThread, target: string, forTask: boolean): Promise<AgentHandle> {
    return this.#actOn(caller, target, async (tree, node) => {
      if (!forTask) return;
      if (node.id === tree.rootId) throw invalidRequest("The root takes no tasks from agents. Use send_message.");
      if (node.status !== "running") tree.checkRoomToRun();
      await this.#services.threads.enqueue(node.id, (recipient) => recipient.resume());
    });
  }

  interrupt(caller: LoadedThread, target: string): Promise<AgentHandle> {
    return this.#actOn(caller, target, async (tree, node) => {
      if (node.id === caller.id || node.id === tree.rootId)
        throw invalidRequest("An agent cannot interrupt itself or the root.");
      await this.#services.threads.enqueue(node.id, ({ loaded }) => loaded?.interrupt());
    });
  }

  close(caller: LoadedThread, target: string): Promise<AgentHandle> {
    return this.#actOn(caller, target, async (tree, node) => {
      if (!node.ancestors.some(({ id }) => id === caller.id))
        throw invalidRequest("An agent can close only its own descendants.");
      await this.#services.threads.enqueue(node.id, (top) =>
        new Subtree(this.#services, tree, node, top).close(caller.record.ephemeral),
      );
    });
  }

  actOnWorkspace(
    caller: LoadedThread,
    target: string,
    action: WorkspaceAction,
  ): Promise<WorkspaceResults[WorkspaceAction]> {
    return this.trees.use(caller.record, async (tree, from) => {
      const { threads, store } = this.#services;
      // A closed child's work can still be reviewed and merged.
      const node = from.children.get(target.replace(`${from.path}/`, "")) ?? tree.find(from, target);
      if (node.ancestors[0] !== from) throw invalidRequest(`${node.path} is not a subagent of yours.`);
      await node.spawning;
      return threads.enqueue(node.id, async (child) => {
        const record = child.loaded?.record ?? (await store.read(node.id));
        if (!record) throw invalidRequest(`The agent ${node.path} is gone. Any work of its is on its git branch.`);
        return new Subtree(this.#services, tree, node, child).actOnWorkspace(record, action);
      });
    });
  }

  list(caller: LoadedThread, pathPrefix: string | null): Promise<AgentHandle[]> {
    return this.trees.use(caller.record, (tree, node) => {
      const prefix = !pathPrefix || pathPrefix.startsWith("/") ? (pathPrefix ?? "") : `${node.path}/${pathPrefix}`;
      const within = `${prefix.replace(/\/$/, "")}/`;
      return [...tree.nodes.values()]
        .filter(({ path, edge }) => edge !== "Closed" && `${path}/`.startsWith(within))
        .map(handleOf);
    });
  }

  async takeSlot(caller: LoadedThread): Promise<void> {
    await this.trees.ofLoaded(caller)?.slots.take(caller.id);
  }

  releaseSlot(caller: LoadedThread): void {
    this.trees.ofLoaded(caller)?.slots.release(caller.id);
  }

  reserveTokens(caller: LoadedThread, estimatedInput: number, price: Price | null): Promise<number> {
    return this.trees.use(caller.record, (tree, node) => tree.ledger.reserve(node, estimatedInput, price));
  }

  review(caller: LoadedThread, action: string, recentUserText: string): ReturnType<AgentRequests["review"]> {
    return review(this.#services.threads, caller, action, recentUserText);
  }

  // What threads ask and tell.

  withPlacement<Result>(record: ThreadRecord, load: (placement?: Placement) => Promise<Result>): Promise<Result> {
    if (!spawnOriginOf(record.source)) return load();
    return this.trees.use(record, (tree, node) => {
      tree.checkNotClosing(node);
      return load(tree.placementOf(node));
    });
  }

  hasRunningDescendants(thread: LoadedThread): boolean {
    return this.trees.ofLoaded(thread)?.hasRunningBelow(thread.id) ?? false;
  }

  deliver(sender: LoadedThread, addressed: AddressedMail, options: DeliveryOptions): void {
    this.#mail.deliver(sender, addressed, options);
  }

  redeliver(thread: LoadedThread): void {
    if (this.trees.ofLoaded(thread)) this.#mail.redeliver(thread.record.sessionId);
  }

  noteStatus(thread: LoadedThread, status: AgentStatus): void {
    this.#withNode(thread, (tree, node) => tree.setStatus(node, status));
  }

  noteTokens(thread: LoadedThread): void {
    this.#withNode(thread, (tree, node) => tree.ledger.settle(node, thread.spending));
  }

  /** Frees what a session held in its tree, since one that crashed cannot. */
  noteSessionEnd(thread: LoadedThread): void {
    this.releaseSlot(thread);
    this.noteTokens(thread);
    this.trees.ofLoaded(thread)?.markStopped(thread.id);
  }

  noteUnloaded({ record }: LoadedThread): void {
    this.trees.dropIfUnused(record.sessionId);
  }

  /** Nothing could reach an ephemeral agent once its parent is gone, and nothing could bring one back. */
  async closeEphemeralDescendants(thread: LoadedThread, because: string | undefined): Promise<void> {
    const node = this.trees.ofLoaded(thread)?.nodes.get(thread.id);
    if (node) node.edge &&= "Closed";
    for (const { id, spawning } of node?.children.values() ?? []) {
      await spawning;
      await this.#services.threads.get(id)?.enqueue((child) => child.unload({ closes: true, because }));
    }
    await this.workspaces.free([{ id: thread.id, worktree: null }]);
  }

  #withNode(thread: LoadedThread, work: (tree: AgentTree, node: AgentNode) => void): void {
    const tree = this.trees.ofLoaded(thread);
    const node = tree?.nodes.get(thread.id);
    if (tree && node) work(tree, node);
  }

  /** Returns the target as it stood before. */
  #actOn(
    caller: LoadedThread,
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
