// Where a client's requests are served: one about a thread by the owner of its tree, and any other by this node.

import type { Connection, Routed, Router } from "../../actors/connection.ts";
import { ThreadQueue } from "../../actors/manager/thread-queue.ts";
import type { ClientAnswer } from "../../actors/session/contract.ts";
import { shuttingDown } from "../protocol/errors.ts";
import type { RequestId } from "../protocol/wire.ts";
import { threadIdOfPath } from "../store/rollout/path.ts";
import { uuid } from "../support/uuid.ts";
import type { ClusterNode } from "./node.ts";
import { TreeLink } from "./tree-link.ts";

interface Target {
  threadId?: string | null;
  path?: string | null;
  history?: unknown;
}

/** It stands for the tree that a request is about to make. */
const NEW_TREE = Symbol();

export class ClusterRouter implements Router {
  readonly clientId = uuid();
  readonly connection: Connection;
  readonly #node: ClusterNode;
  readonly #links = new Map<string, TreeLink>();
  /** A client's requests about a thread keep their order, though a fork of it is served by another node. */
  readonly #queue = new ThreadQueue();
  #nextRequestId = 0;

  constructor(node: ClusterNode, connection: Connection) {
    this.#node = node;
    this.connection = connection;
    node.routers.add(this);
  }

  route(request: Routed): Promise<void> {
    const { method } = request.message;
    const isAboutThread = method === "thread/start" || (request.params as Target | null)?.threadId != null;
    if (!isAboutThread || method === "heddle/inspect/timeline") return request.serveHere();
    const forward = (): Promise<void> => this.#forward(request);
    return this.#node.manager.track(() => (request.queue ? this.#queue.run(request.queue, forward) : forward()));
  }

  answer(id: RequestId, answer: ClientAnswer): void {
    for (const link of this.#links.values()) if (link.answer(id, answer)) return;
  }

  close(): void {
    this.#node.routers.delete(this);
    for (const link of this.#links.values()) link.close();
  }

  async #forward(request: Routed): Promise<void> {
    const tree = await this.#treeFor(request.message.method, request.params as Target);
    // No node knows the thread, and this one says so in the method's own words.
    if (tree === null) return request.serveHere();
    if (!this.#node.routers.has(this)) throw shuttingDown();
    // The id of a call is also that of the thread or message which it makes.
    const callId = uuid();
    return this.#linkTo(tree === NEW_TREE ? callId : tree).call(callId, request);
  }

  async #treeFor(method: string, { threadId, path, history }: Target): Promise<string | typeof NEW_TREE | null> {
    const { directory, manager } = this.#node;
    if (method === "thread/start") return NEW_TREE;
    const id = String(threadId).toLowerCase();
    // A thread that is not stored is ephemeral or unknown, and cannot be forked.
    if (method === "thread/fork") return path || (await manager.store.read(id)) ? NEW_TREE : directory.treeOf(id);
    if (method !== "thread/resume" || !(path || history)) return directory.treeOf(id);
    // Given a history or a path, the id only matters if that thread is running.
    const running = await directory.treeOfLoaded(id);
    if (running || history || !path) return running ?? NEW_TREE;
    const named = threadIdOfPath(manager.home, path);
    const { importRollout } = await import("../store/rollout/import-rollout.ts");
    return (named && (await directory.treeOf(named))) || directory.treeOf(await importRollout(manager.store, path));
  }

  #linkTo(treeId: string): TreeLink {
    const link =
      this.#links.get(treeId) ??
      new TreeLink({
        treeId,
        clientId: this.clientId,
        connection: this.connection,
        engine: this.#node.engine,
        newRequestId: () => this.#nextRequestId++,
        forget: () => this.#links.delete(treeId),
      });
    this.#links.set(treeId, link);
    return link;
  }
}
