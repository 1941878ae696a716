// Keyed tasks. However often, and from wherever, an attempt at one is asked for, it is made once.
import { composeMail } from "../../src/model/conversation/mail.ts";
import { invalidRequest } from "../../src/protocol/errors.ts";
import type { Task, TaskClaim } from "../../src/protocol/jobs.ts";
import { KeyedQueue } from "../../src/support/keyed-queue.ts";
import type { Span } from "../../src/tracing/span.ts";
import type { LoadedThread, ThreadAccess } from "../thread/contract.ts";
import type { AgentNode, AgentTree } from "./agent-tree.ts";
import type { AgentServices } from "./services.ts";
import { type ClientSpawnOptions, spawnAgent } from "./spawn-agent.ts";
import { Subtree } from "./subtree.ts";
import type { Trees } from "./trees.ts";

export type TaskRequest = ClientSpawnOptions & {
  task: TaskClaim;
  /** The subagent that is to do it. Without one, a new one is spawned. */
  agentId?: string | null;
};

export interface TaskState {
  task: Task;
  /** The turn that works on it, if that has begun. */
  turnId: string | null;
}

const openTask = ({ id, path, worktree }: AgentNode, { fingerprint, attempt }: TaskClaim): Task => ({
  fingerprint,
  attempt,
  threadId: id,
  path,
  branch: worktree?.branch ?? null,
  status: "open",
  text: null,
  turns: [],
});

export class Tasks {
  readonly #services: AgentServices;
  readonly #trees: Trees;
  readonly #byKey = new KeyedQueue();

  constructor(services: AgentServices, trees: Trees) {
    this.#services = services;
    this.#trees = trees;
  }

  /** Refuses a key that stands for other work. A `callId` takes the key over from a call that was cut. */
  async find({ ownerId, key, fingerprint, callId }: Omit<TaskClaim, "attempt">): Promise<Task | null> {
    const { store } = this.#services;
    const task = await store.readTask(ownerId, key);
    if (task && task.fingerprint !== fingerprint) {
      throw invalidRequest(
        `The key ${JSON.stringify(key)} was used for another task, agent definition or folder. ` +
          "Give this one a key of its own, or the job another name.",
      );
    }
    return task && callId ? store.adoptTask(ownerId, key, callId) : task;
  }

  /** Begins the attempt unless it has been begun, and carries it on if it was cut. */
  run(owner: LoadedThread, request: TaskRequest): Promise<TaskState> {
    const { task: claim, agentId } = request;
    const work = async (tree: AgentTree): Promise<TaskState> => {
      const earlier = await this.find(claim);
      const isOpen = earlier?.status === "open";
      if (earlier && !isOpen && earlier.attempt >= claim.attempt) return { task: earlier, turnId: null };
      const attempt = isOpen ? earlier.attempt : claim.attempt;
      const given = { ...request, task: { ...claim, attempt } };
      const knownId = isOpen ? earlier.threadId : agentId;
      const node = knownId
        ? tree.find(tree.nodes.get(tree.rootId) as AgentNode, knownId)
        : await spawnAgent(this.#services, tree, owner, given);
      const turnId = knownId
        ? await this.#services.threads.enqueue(node.id, (target) =>
            isOpen ? this.#carryOn(tree, target, node, given) : assign(target, node, given),
          )
        : null;
      const stored = await this.#services.store.readTask(claim.ownerId, claim.key);
      // A tool may return without waiting for its spawn, whose key is then forgotten while the agent works on.
      return { task: stored ?? openTask(node, given.task), turnId };
    };
    return this.#byKey.run(`${claim.ownerId}/${claim.key}`, () => this.#trees.use(owner.record, work));
  }

  async #carryOn(tree: AgentTree, target: ThreadAccess, node: AgentNode, request: TaskRequest): Promise<string | null> {
    const thread = await target.resume();
    const { commands } = await thread.ensureSession();
    if ((await commands.call("report")).state.startsWith("Registered.Running")) return thread.openTurnId;
    if (await this.#continue(tree, target, node, request.span)) return thread.openTurnId;
    // Either its turn has just ended, or that turn was reverted and the task must be given again.
    const task = await this.#services.store.readTask(request.task.ownerId, request.task.key);
    return task?.status === "open" ? assign(target, node, request) : null;
  }

  async #continue(tree: AgentTree, target: ThreadAccess, node: AgentNode, cause?: Span): Promise<boolean> {
    // Continuing a subtree reads the whole tree, which a job's thousands of leaves must not each do.
    if (node.children.size === 0) return target.require().continueTurn(cause);
    const continued = await new Subtree(this.#services, tree, node, target).continue(cause, true);
    return continued.includes(node.id) || target.require().continueTurn(cause);
  }
}

async function assign(target: ThreadAccess, node: AgentNode, { message, task }: TaskRequest): Promise<string> {
  const [parent] = node.ancestors;
  if (parent?.id !== task.ownerId) throw invalidRequest(`thread ${node.id} is no subagent of ${task.ownerId}`);
  const { commands } = await (await target.resume()).ensureSession();
  const mail = { ...composeMail("NEW_TASK", parent.path, node.path, message), task };
  return (await commands.call("assign", mail, null)).id;
}
