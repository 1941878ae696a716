// Takes each request of one of this node's own clients to where its method's `route` says.
import type { ClientRequest, Connection, Dispatcher } from "../../actors/clients/connection.ts";
import type { ClientAnswer } from "../../actors/session/contract.ts";
import { shuttingDown } from "../protocol/errors.ts";
import type { RequestId } from "../protocol/wire.ts";
import type { DispatcherParts } from "../server/dispatcher.ts";
import type { Method } from "../server/method.ts";
import { type Destination, NEW_TREE, type TreeDirectory } from "../server/routing.ts";
import { KeyedQueue } from "../support/keyed-queue.ts";
import { uuid } from "../support/uuid.ts";
import type { Engine } from "./engine.ts";
import { TreeLink } from "./tree-link.ts";

export interface OwnClient {
  /** Unique in the cluster. */
  readonly clientId: string;
  readonly connection: Connection;
}

export interface RouterParts extends DispatcherParts {
  directory: TreeDirectory;
  engine: Pick<Engine, "dial">;
  /** A router is in here for as long as its connection is open. */
  ownClients: Set<OwnClient>;
}

export class ClusterRouter implements Dispatcher, OwnClient {
  readonly clientId = uuid();
  readonly connection: Connection;
  readonly #parts: RouterParts;
  readonly #local: Dispatcher;
  readonly #links = new Map<string, TreeLink>();
  /** A client's requests about a thread keep their order, though a fork of it is served by another node. */
  readonly #order = new KeyedQueue();
  #nextRequestId = 0;

  constructor(parts: RouterParts, local: Dispatcher, connection: Connection) {
    this.#parts = parts;
    this.#local = local;
    this.connection = connection;
    parts.ownClients.add(this);
  }

  dispatch(request: ClientRequest): Promise<void> {
    const { methods, services, track } = this.#parts;
    const method = methods[request.message.method] as Method;
    if (method.route === "anyNode") return this.#local.dispatch(request);
    const forward = (): Promise<void> => this.#forward(method, request);
    const threadId = method.mailbox?.(request.params, services);
    return track(() => (threadId === undefined ? forward() : this.#order.run(threadId, forward)));
  }

  answer(id: RequestId, answer: ClientAnswer): void {
    for (const link of this.#links.values()) if (link.answer(id, answer)) return;
  }

  close(): void {
    this.#parts.ownClients.delete(this);
    for (const link of this.#links.values()) link.close();
  }

  async #forward(method: Method, request: ClientRequest): Promise<void> {
    const destination = await this.#destinationOf(method, request.params);
    if (destination === null) return this.#local.dispatch(request);
    if (!this.connection.isOpen) throw shuttingDown();
    // The id of a call is also that of the thread or message which it makes.
    const callId = uuid();
    return this.#linkTo(destination === NEW_TREE ? callId : destination).call(callId, request);
  }

  async #destinationOf({ route }: Method, params: unknown): Promise<Destination> {
    const { directory } = this.#parts;
    if (typeof route === "function") return route(params as never, directory);
    if (route === "newTree") return NEW_TREE;
    const { threadId } = params as { threadId?: string | null };
    return threadId ? directory.treeOf(threadId) : null;
  }

  #linkTo(treeId: string): TreeLink {
    return this.#links.getOrInsertComputed(
      treeId,
      () =>
        new TreeLink({
          treeId,
          clientId: this.clientId,
          connection: this.connection,
          engine: this.#parts.engine,
          newRequestId: () => this.#nextRequestId++,
          forget: () => this.#links.delete(treeId),
        }),
    );
  }
}
