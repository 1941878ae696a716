// Threads' workspaces, in step with the threads themselves: made before one is stored, and freed once it is closed.
import { existsSync, readdirSync } from "node:fs";
import { hasWorkspace, notesFolder, readManifest } from "../../src/environment/local/workspaces/manifest.ts";
import type * as Operations from "../../src/environment/local/workspaces/operations.ts";
import type { Host } from "../../src/environment/local/workspaces/workspace.ts";
import { invalidRequest, threadNotFound } from "../../src/protocol/errors.ts";
import type { ThreadConfig } from "../../src/protocol/runtime.ts";
import { spawnOriginOf, type ThreadRecord, type Worktree } from "../../src/protocol/thread.ts";
import type { WorkspaceAction, WorkspaceOptions, WorkspaceResults } from "../../src/protocol/workspaces.ts";
import { logError, logIfBug } from "../../src/support/log.ts";
import type { LoadedThread } from "../thread/contract.ts";
import type { SpawnRequest } from "../thread/spawn-request.ts";
import type { AgentServices } from "./services.ts";

/** A thread that may have a workspace. Only a subagent's record names its own. */
interface Owner {
  id: string;
  worktree: Worktree | null;
}

const ownerOf = ({ id, agent }: ThreadRecord): Owner => ({ id, worktree: agent?.worktree ?? null });

export class Workspaces {
  readonly #services: AgentServices;

  constructor(services: AgentServices) {
    this.#services = services;
  }

  has({ id, worktree }: Owner): boolean {
    return worktree !== null || hasWorkspace(this.#services.home, id);
  }

  /** Follow it with `keep` once the thread exists, or with `free` if it does not come to. */
  make(
    tenant: Operations.Tenant,
    options: WorkspaceOptions,
    ancestors: readonly Owner[] = [],
  ): ReturnType<typeof Operations.moveIntoWorkspace> {
    return this.#run(ancestors, (operations, host) => {
      operations.noteUnfinished(host.home, tenant.id);
      return operations.moveIntoWorkspace(host, tenant, options);
    });
  }

  /** An ephemeral thread dies with its process, so its workspace counts as unfinished to the end. */
  async keep({ id, ephemeral }: Pick<ThreadRecord, "id" | "ephemeral">): Promise<void> {
    if (!ephemeral) await this.#run([], async ({ noteFinished }, { home }) => noteFinished(home, id));
  }

  /** Starts a root thread in a workspace of its own. */
  async startRoot(prepare: () => Promise<SpawnRequest>, options: WorkspaceOptions): Promise<LoadedThread> {
    const { threads, newId } = this.#services;
    const owners: Owner[] = [];
    try {
      const thread = await threads.create(async () => {
        const request = await prepare();
        const id = request.reservedId ?? newId();
        owners.push({ id, worktree: null });
        const { config } = await this.make({ id, sessionId: id, name: "root", config: request.config }, options);
        return { ...request, reservedId: id, config };
      });
      await this.keep(thread.record);
      return thread;
    } catch (error) {
      await this.free(owners);
      throw error;
    }
  }

  /** The caller is in the thread's mailbox. */
  async act<Action extends WorkspaceAction>(record: ThreadRecord, action: Action): Promise<WorkspaceResults[Action]> {
    this.require(record);
    const result = await this.#run([ownerOf(record)], (operations, host) =>
      operations.Workspace.use(host, record.id, async (workspace) => {
        if (action === "diff") return { diff: await operations.diffWorkspace(workspace) };
        const { rootSettings } = workspace.manifest;
        const parentId = spawnOriginOf(record.source)?.parent_thread_id;
        const parent = await (parentId ? this.#configOf(parentId) : this.#services.configs.resolve({}, rootSettings));
        if (action === "merge") return { conflicts: await operations.merge(workspace, record.sessionId, parent) };
        return {
          conflicts: await operations.update(workspace, record.sessionId, parent, await this.#configOf(record.id)),
        };
      }),
    );
    return result as WorkspaceResults[Action];
  }

  require(record: ThreadRecord): void {
    if (!this.has(ownerOf(record)))
      throw invalidRequest(`thread ${record.id} has no workspace of its own: start it with workspace "worktree"`);
  }

  /** Refuses a thread that another process has loaded, and keeps any from loading it while `work` runs. */
  async exclusively<Result>({ id, archived }: ThreadRecord, work: () => Promise<Result>): Promise<Result> {
    const { store, threads } = this.#services;
    const claim = archived || threads.get(id) ? null : await store.claim(id);
    try {
      return await work();
    } finally {
      if (claim) await store.release(claim.lease).catch(logIfBug);
    }
  }

  /**
   * Frees the workspaces of stopped threads, given parents first, after `record` has stored that they are closed or
   * deleted. One that cannot be freed safely is kept with all its work, and the first such failure is returned.
   */
  async free(threads: readonly Owner[], record?: () => Promise<void>): Promise<unknown> {
    const owners = threads.filter((thread) => this.has(thread));
    // One that cannot be read gets no note, so no later process removes it unsaved. Its failure is reported below.
    for (const owner of owners)
      await this.#run([owner], async ({ noteUnfinished }, { home }) => noteUnfinished(home, owner.id)).catch(logIfBug);
    await record?.();
    const failures: unknown[] = [];
    for (const owner of owners.toReversed()) {
      await this.#close(owner).catch((error: unknown) => {
        logError(`Keeping the workspace of thread ${owner.id}`, error);
        failures.push(error);
      });
    }
    return failures[0];
  }

  /** Finishes what killed processes left halfway: a spawn, a close, a delete, or the life of an ephemeral thread. */
  async recover(): Promise<void> {
    const { home, store } = this.#services;
    if (!existsSync(notesFolder(home)) || readdirSync(notesFolder(home)).length === 0) return;
    for (const id of await this.#run([], async ({ claimUnfinished }) => claimUnfinished(home))) {
      const record = await store.read(id);
      const edge = record && (await store.tree(record.sessionId)).find(({ thread }) => thread.id === id)?.edge;
      if (record && edge !== "Closed" && !readManifest(home, id)?.closed) await this.keep(record);
      else await this.#close(record ? ownerOf(record) : { id, worktree: null }).catch(logIfBug);
    }
  }

  /** The record of a stored thread's workspace stays, so that its work can still be reviewed and merged. */
  #close(owner: Owner): Promise<void> {
    return this.#run([owner], async (operations, host) => {
      if (await this.#services.store.read(owner.id))
        await operations.Workspace.use(host, owner.id, operations.closeWorkspace);
      else await operations.discardWorkspace(host, owner.id);
      operations.noteFinished(host.home, owner.id);
    });
  }

  async #configOf(threadId: string): Promise<ThreadConfig> {
    const { threads, store, configs } = this.#services;
    const loaded = threads.get(threadId);
    if (loaded) return loaded.config;
    const record = await store.read(threadId);
    if (!record) throw threadNotFound(threadId);
    return configs.resolve({}, record.settings);
  }

  async #run<Result>(
    owners: readonly Owner[],
    work: (operations: typeof Operations, host: Host) => Promise<Result>,
  ): Promise<Result> {
    const operations = await import("../../src/environment/local/workspaces/operations.ts");
    const host = { home: this.#services.home, launcher: await this.#services.launcher() };
    try {
      for (const { id, worktree } of owners) if (worktree) await operations.convertLinkedWorktree(host, id, worktree);
      return await work(operations, host);
    } catch (error) {
      return operations.explain(error);
    }
  }
}
