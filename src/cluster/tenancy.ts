// A tree's stay on this node, bound to its effects. Its threads run in the node's ordinary manager.
import { createActor, toPromise, waitFor } from "xstate";
import { type TenancyEffects, tenancyMachine } from "../../machines/tenancy.ts";
import { HeddleError } from "../protocol/errors.ts";
import { epochOf, leaveTree, takeTree } from "../store/postgres/fence.ts";
import { ignore } from "../support/deferred.ts";
import { logError } from "../support/log.ts";
import type { Tenant, TreeActor, Wire } from "./engine.ts";
import { Guest } from "./guest.ts";
import type { ClusterNode } from "./node.ts";

export class Tenancy implements Tenant, TenancyEffects {
  readonly node: ClusterNode;
  readonly treeId: string;
  readonly guests = new Set<Guest>();
  readonly #tree: TreeActor;
  readonly #actor = createActor(tenancyMachine, { input: this });
  readonly #gone = toPromise(this.#actor).then(ignore);
  /** An earlier stay here, of which the engine has lost track. */
  #earlier: Tenancy | undefined;
  #epoch = 0;

  constructor(node: ClusterNode, tree: TreeActor) {
    this.node = node;
    this.treeId = tree.treeId;
    this.#tree = tree;
    this.#earlier = node.tenancies.get(tree.treeId);
    this.#actor.start();
  }

  get isHosting(): boolean {
    return this.#actor.getSnapshot().matches("Hosting");
  }

  get isOusted(): boolean {
    return this.#actor.getSnapshot().matches("Ousted");
  }

  accept(wire: Wire): void {
    const guest = new Guest(this, wire);
    this.guests.add(guest);
    void waitFor(this.#actor, (snapshot) => !snapshot.matches("Taking")).then(() =>
      this.isHosting ? guest.welcome() : guest.hangUp(),
    );
  }

  stop(): Promise<void> {
    return this.#end("sleep");
  }

  oust(): Promise<void> {
    return this.#end("ousted");
  }

  async take(): Promise<void> {
    const { node, treeId } = this;
    node.tenancies.set(treeId, this);
    await Promise.all([this.#earlier?.oust(), this.#earlier?.stop()]);
    this.#earlier = undefined;
    await this.unload();
    // Starting from the store's epoch lets a cluster outlive the loss of its engine's data.
    const floor = await node.database.read((sql) => epochOf(sql, treeId), treeId);
    const epoch = await this.#tree.raiseEpoch(floor);
    this.#epoch = epoch;
    if (!(await node.database.write((sql) => takeTree(sql, node.owner, treeId, epoch))))
      throw new HeddleError("store_failed", "Another node has taken it since.");
  }

  isUnused(): boolean {
    return this.guests.size === 0 && this.#loaded().length === 0;
  }

  async finishWork(): Promise<void> {
    await Promise.all(Array.from(this.guests, (guest) => guest.answered()));
    await this.#stopSessions();
  }

  hangUp(): void {
    for (const guest of this.guests) guest.hangUp();
  }

  /** Mail that was on its way may load a thread again, so this goes round until it finds none. */
  async unload(): Promise<void> {
    const { manager } = this.node;
    for (let ids = this.#loaded(); ids.length > 0; ids = this.#loaded()) {
      await this.#stopSessions();
      for (const id of ids.reverse()) {
        await manager.queue.run(id, async () => {
          const thread = manager.get(id);
          const because = thread?.record.ephemeral ? "it was ephemeral, and its node gave it up" : undefined;
          if (thread) await manager.unload(thread, { because });
        });
      }
    }
  }

  async leave(): Promise<void> {
    const { node, treeId } = this;
    let forgotten = false;
    try {
      forgotten = await node.database.write((sql) => leaveTree(sql, treeId, this.#epoch));
    } finally {
      // If the engine has woken the actor here again, it is no longer this stay's to end.
      if (node.tenancies.get(treeId) === this) {
        node.tenancies.delete(treeId);
        this.#tree[forgotten ? "destroy" : "sleep"]();
      }
    }
  }

  report(error: unknown): void {
    logError(`Hosting tree ${this.treeId}`, error);
  }

  #end(type: "sleep" | "ousted"): Promise<void> {
    if (this.#actor.getSnapshot().status === "active") this.#actor.send({ type });
    return this.#gone;
  }

  #loaded(): string[] {
    return this.node.manager.agents.trees.loadedIn(this.treeId);
  }

  /** All at once, as a server's shutdown does, so that no agent takes another's end for its answer. */
  async #stopSessions(): Promise<void> {
    await Promise.all(this.#loaded().map((id) => this.node.manager.get(id)?.session?.stop(false)));
  }
}
