// The machine of a tree that this node hosts, bound to its effects. Its threads are ordinary threads of the node.

import { createActor, toPromise, waitFor } from "xstate";
import type { LoadedThread } from "../../actors/thread/contract.ts";
import { type HostedTreeEffects, hostedTreeMachine } from "../../machines/hosted-tree.ts";
import { HeddleError } from "../protocol/errors.ts";
import { epochOf, leaveTree, takeTree } from "../store/postgres/fence.ts";
import { ignore } from "../support/deferred.ts";
import { logError } from "../support/log.ts";
import type { FrameSocket, TreeActor, TreeHandler } from "./engine.ts";
import { type LinkedTree, RemoteClient } from "./remote-client.ts";

export interface HostingParts extends Pick<LinkedTree, "server" | "database"> {
  /** This node's name in the store. */
  owner: string;
  /** A tree is in here from when it is taken until it is left. */
  hostedTrees: Map<string, HostedTree>;
  loadedIn(treeId: string): LoadedThread[];
  checkOwnership(tree: HostedTree): Promise<void>;
}

export class HostedTree implements TreeHandler, HostedTreeEffects, LinkedTree {
  readonly treeId: string;
  readonly server: LinkedTree["server"];
  readonly database: LinkedTree["database"];
  readonly clients = new Set<RemoteClient>();
  readonly #parts: HostingParts;
  readonly #tree: TreeActor;
  readonly #actor = createActor(hostedTreeMachine, { input: this });
  readonly #gone = toPromise(this.#actor).then(ignore);
  /** The same tree from an earlier wake on this node, which the engine never put to sleep. */
  #earlier: HostedTree | undefined;
  #epoch = 0;

  constructor(parts: HostingParts, tree: TreeActor) {
    this.#parts = parts;
    this.server = parts.server;
    this.database = parts.database;
    this.treeId = tree.treeId;
    this.#tree = tree;
    this.#earlier = parts.hostedTrees.get(tree.treeId);
    this.#actor.start();
  }

  get isHosting(): boolean {
    return this.#actor.getSnapshot().matches("Hosting");
  }

  get isSuperseded(): boolean {
    return this.#actor.getSnapshot().matches("Superseded");
  }

  accept(socket: FrameSocket): void {
    const client = new RemoteClient(this, socket);
    this.clients.add(client);
    void waitFor(this.#actor, (snapshot) => !snapshot.matches("Taking")).then(() =>
      this.isHosting ? client.welcome() : client.hangUp(),
    );
  }

  forget(client: RemoteClient): void {
    this.clients.delete(client);
  }

  loadedThreads(): LoadedThread[] {
    return this.#parts.loadedIn(this.treeId);
  }

  checkOwnership(): Promise<void> {
    return this.#parts.checkOwnership(this);
  }

  stop(): Promise<void> {
    return this.#end("sleep");
  }

  supersede(): Promise<void> {
    return this.#end("superseded");
  }

  async take(): Promise<void> {
    const { database, treeId } = this;
    const { owner, hostedTrees } = this.#parts;
    hostedTrees.set(treeId, this);
    await Promise.all([this.#earlier?.supersede(), this.#earlier?.stop()]);
    this.#earlier = undefined;
    await this.unload();
    // Starting from the store's epoch lets a cluster outlive the loss of its engine's data.
    const floor = await database.read((sql) => epochOf(sql, treeId), treeId);
    const epoch = await this.#tree.raiseEpoch(floor);
    this.#epoch = epoch;
    if (!(await database.write((sql) => takeTree(sql, owner, treeId, epoch))))
      throw new HeddleError("store_failed", "Another node has taken it since.");
  }

  isUnused(): boolean {
    return this.clients.size === 0 && this.loadedThreads().length === 0;
  }

  async finishWork(): Promise<void> {
    await Promise.all(Array.from(this.clients, (client) => client.answered()));
    await this.#stopSessions();
  }

  hangUp(): void {
    for (const client of this.clients) client.hangUp();
  }

  /** Mail that was on its way may load a thread again, so this repeats until it finds none. */
  async unload(): Promise<void> {
    for (let threads = this.loadedThreads(); threads.length > 0; threads = this.loadedThreads()) {
      await this.#stopSessions();
      const because = "it was ephemeral, and its node gave it up";
      for (const thread of threads.reverse()) await thread.enqueue((held) => held.unload({ because }));
    }
  }

  async leave(): Promise<void> {
    const { database, treeId } = this;
    const { hostedTrees } = this.#parts;
    let forgotten = false;
    try {
      forgotten = await database.write((sql) => leaveTree(sql, treeId, this.#epoch));
    } finally {
      // If the engine has woken the actor here again, it is the newer wake's to end.
      if (hostedTrees.get(treeId) === this) {
        hostedTrees.delete(treeId);
        this.#tree[forgotten ? "destroy" : "sleep"]();
      }
    }
  }

  report(error: unknown): void {
    logError(`Hosting tree ${this.treeId}`, error);
  }

  #end(type: "sleep" | "superseded"): Promise<void> {
    if (this.#actor.getSnapshot().status === "active") this.#actor.send({ type });
    return this.#gone;
  }

  /** All at once, as a server's shutdown does, so that no parent is still running when its child is stopped. */
  async #stopSessions(): Promise<void> {
    await Promise.all(this.loadedThreads().map((thread) => thread.stop()));
  }
}
