// One root and its subagents, loaded or not, with the limits that hold for them all.

import { type AgentReport, type AgentStatus, type EdgeStatus, ROOT_PATH } from "../../src/protocol/agents.ts";
import { HeddleError, invalidRequest } from "../../src/protocol/errors.ts";
import { NOT_LOADED_STATE } from "../../src/protocol/inspection.ts";
import { jobNameOf } from "../../src/protocol/jobs.ts";
import type { AgentLimits } from "../../src/protocol/runtime.ts";
import { spawnOriginOf, type Worktree } from "../../src/protocol/thread.ts";
import type { StoredAgent } from "../../src/store/store.ts";
import type { SessionReport } from "../session/contract.ts";
import type { Placement } from "../thread/spawn-request.ts";
import { Ledger, type Payer } from "./ledger.ts";
import { Slots } from "./slots.ts";

export interface AgentNode {
  readonly id: string;
  readonly path: string;
  /** Nearest first. */
  readonly ancestors: readonly AgentNode[];
  readonly children: Map<string, AgentNode>;
  readonly role: string | null;
  readonly tokenBudget: number | null;
  worktree: Worktree | null;
  edge: EdgeStatus | null;
  status: AgentStatus;
  since: number;
  createdAtMs: number;
  /** Pending until its thread exists. It never rejects. */
  spawning: Promise<void> | null;
}

type NewNode = Pick<AgentNode, "id" | "role" | "tokenBudget">;

const nameOf = (path: string): string => path.slice(path.lastIndexOf("/") + 1);

const limitReached = (message: string): HeddleError => new HeddleError("limit_reached", message);

export class AgentTree {
  readonly rootId: string;
  readonly nodes = new Map<string, AgentNode>();
  readonly slots = new Slots(() => this.#maxThreads ?? this.limits.maxRunning);
  readonly ledger = new Ledger((node) => ({
    tokens: this.budgetOf(node),
    usd: node.id === this.rootId ? this.limits.maxCostUsd : null,
  }));
  /** From the root's config. */
  limits: AgentLimits;
  /** How many operations are using it. */
  users = 0;
  readonly #isJob: boolean;
  readonly #running = new Set<AgentNode>();
  readonly #closing = new Set<AgentNode>();
  readonly #onActivity: () => void;

  /** `onActivity` is called when the first subagent starts running, and when the last stops. */
  constructor(rootId: string, limits: AgentLimits, stored: readonly StoredAgent[], onActivity: () => void) {
    this.#onActivity = onActivity;
    this.rootId = rootId;
    this.limits = limits;
    this.#isJob = stored[0] !== undefined && jobNameOf(stored[0].thread.source) !== null;
    const root = this.#add(null, ROOT_PATH, { id: rootId, role: null, tokenBudget: null });
    for (const { thread, edge, status, spending } of stored) {
      const origin = spawnOriginOf(thread.source);
      const terms = { id: thread.id, role: origin?.agent_role ?? null, tokenBudget: thread.agent?.tokenBudget ?? null };
      const node =
        origin && thread.id !== rootId
          ? this.#add(this.nodes.get(origin.parent_thread_id) ?? root, origin.agent_path, terms)
          : root;
      Object.assign(node, {
        edge,
        status,
        since: thread.updatedAtMs,
        createdAtMs: thread.createdAtMs,
        worktree: thread.agent?.worktree ?? null,
      });
      this.ledger.settle(node, spending);
    }
  }

  budgetOf(node: Payer): number | null {
    return node.id === this.rootId ? this.limits.tokenBudget : node.tokenBudget;
  }

  placementOf(node: AgentNode): Placement {
    return {
      ancestorIds: node.ancestors.map(({ id }) => id),
      budgeted:
        this.limits.maxCostUsd !== null || [node, ...node.ancestors].some((each) => this.budgetOf(each) !== null),
      dedicatedTo: node.role !== null && this.limits.roles[node.role]?.dedicatedWorker ? node.role : null,
    };
  }

  /** Checks the limits and adds the agent in one synchronous step, so that concurrent spawns cannot overshoot. */
  reserve(parent: AgentNode, name: string, terms: NewNode): AgentNode {
    const { maxDepth, maxTotal } = this.limits;
    const path = `${parent.path}/${name}`;
    if (parent.edge === "Closed") throw invalidRequest(`agent ${parent.path} is closed`);
    this.checkNotClosing(parent);
    if (parent.children.has(name)) throw invalidRequest(`The agent ${path} already exists. Choose another task_name.`);
    if (parent.ancestors.length >= maxDepth) throw limitReached(`Agent limit reached: max_depth is ${maxDepth}.`);
    if (this.#countedWith(parent) > maxTotal) throw limitReached(`Agent limit reached: max_total is ${maxTotal}.`);
    this.checkRoomToRun();
    const node = this.#add(parent, path, terms);
    this.setStatus(node, "running");
    return node;
  }

  /** While `work` runs, no agent at or below `top` can be spawned or loaded. */
  whileClosing<Result>(top: AgentNode, work: () => Promise<Result>): Promise<Result> {
    this.#closing.add(top);
    return work().finally(() => this.#closing.delete(top));
  }

  checkNotClosing(node: AgentNode): void {
    if ([node, ...node.ancestors].some((each) => this.#closing.has(each)))
      throw invalidRequest(`agent ${node.path} is being closed, archived or deleted`);
  }

  checkRoomToRun(): void {
    const maxThreads = this.#maxThreads;
    if (maxThreads === null || this.#running.size < maxThreads) return;
    throw limitReached(
      `Agent limit reached: agents.max_threads is ${maxThreads}. Wait for an agent, or interrupt one.`,
    );
  }

  remove(node: AgentNode): void {
    this.#setRunning(node, false);
    this.nodes.delete(node.id);
    node.ancestors[0]?.children.delete(nameOf(node.path));
  }

  setStatus(node: AgentNode, status: AgentStatus): void {
    node.status = status;
    node.since = Date.now();
    this.#setRunning(node, status === "running" && node.id !== this.rootId);
  }

  /** Marks the agent as interrupted if the tree still counts it as running. */
  markStopped(id: string): void {
    const node = this.nodes.get(id);
    if (node?.status === "running") this.setStatus(node, "interrupted");
  }

  /** `session` is what the agent's session says of itself, if it has one. */
  reportOf(node: AgentNode, session?: SessionReport): AgentReport {
    return {
      threadId: node.id,
      parentThreadId: node.ancestors[0]?.id ?? null,
      path: node.path,
      edge: node.edge,
      ...(session ?? { state: NOT_LOADED_STATE, since: node.since, detail: null }),
      tokens: this.ledger.spendingOf(node).totalTokens,
      tokenBudget: this.budgetOf(node),
    };
  }

  hasRunningBelow(id: string): boolean {
    for (const { ancestors } of this.#running) if (ancestors.some((ancestor) => ancestor.id === id)) return true;
    return false;
  }

  /** A target is a path, a name relative to `from`, or a thread id. */
  find(from: AgentNode, target: string): AgentNode {
    const absolute = target === ROOT_PATH || target.startsWith(`${ROOT_PATH}/`);
    const names = (absolute ? target.slice(ROOT_PATH.length + 1) : target).split("/").filter(Boolean);
    const start = absolute ? this.nodes.get(this.rootId) : names.length ? from : undefined;
    const node = names.reduce((above, name) => above?.children.get(name), start) ?? this.nodes.get(target);
    if (!node) throw invalidRequest(`There is no agent ${target}. list_agents shows them all.`);
    if (node.edge === "Closed") throw invalidRequest(`The agent ${node.path} has been closed.`);
    return node;
  }

  /** A job's agents queue, however many there are. */
  get #maxThreads(): number | null {
    return this.#isJob ? null : this.limits.maxThreads;
  }

  /** What `max_total` counts at a spawn. It is there to stop a model, so in a job each of the program's agents has its own count. */
  #countedWith(parent: AgentNode): number {
    if (!this.#isJob) return this.nodes.size;
    const top = [parent, ...parent.ancestors].at(-2);
    return top ? subtreeOf(top).length : 0;
  }

  #setRunning(node: AgentNode, isRunning: boolean): void {
    const wasIdle = this.#running.size === 0;
    if (isRunning) this.#running.add(node);
    else this.#running.delete(node);
    if (wasIdle !== (this.#running.size === 0)) this.#onActivity();
  }

  #add(parent: AgentNode | null, path: string, terms: NewNode): AgentNode {
    const node: AgentNode = {
      ...terms,
      path,
      ancestors: parent ? [parent, ...parent.ancestors] : [],
      children: new Map(),
      worktree: null,
      edge: parent && "Open",
      status: "pending_init",
      since: Date.now(),
      createdAtMs: Date.now(),
      spawning: null,
    };
    this.nodes.set(node.id, node);
    parent?.children.set(nameOf(path), node);
    return node;
  }
}

/** A node and its descendants, parents first. */
export function subtreeOf(top: AgentNode): AgentNode[] {
  const nodes = [top];
  for (const { children } of nodes) for (const child of children.values()) nodes.push(child);
  return nodes;
}
