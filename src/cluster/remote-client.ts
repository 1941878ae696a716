// The owner's end of a link: a client of any node, served as an ordinary connection of this one.

import * as z from "zod";
import type { ClientRequest, Connection, Transport } from "../../actors/clients/connection.ts";
import type { LoadedThread } from "../../actors/thread/contract.ts";
import { HeddleError } from "../protocol/errors.ts";
import type { Server } from "../server/server.ts";
import type { PostgresDatabase } from "../store/postgres/postgres-database.ts";
import { type Deferred, deferred } from "../support/deferred.ts";
import { logError } from "../support/log.ts";
import type { FrameSocket } from "./engine.ts";
import { ADDRESSED, CREDIT, Hello, Pipe, type Subscriptions } from "./pipe.ts";
import { rejoin } from "./rejoin.ts";
import { type LinkServices, repeatableMethods } from "./repeats.ts";

/** A link that is this far behind sets the pace of the threads that it watches. */
const WINDOW = 1024 * 1024;
/** One that then takes nothing for this long is dropped, so that a paused node holds up no tree. */
const STALL_MS = 10_000;

const Credit = z.object({ credit: z.number() });

/** The tree that a link leads to, and the server that hosts it. */
export interface LinkedTree {
  readonly treeId: string;
  readonly isHosting: boolean;
  readonly server: Pick<Server, "services" | "connectWith" | "disconnect">;
  readonly database: PostgresDatabase;
  loadedThreads(): LoadedThread[];
  forget(client: RemoteClient): void;
  /** Stops the tree if another node has taken it. Never rejects. */
  checkOwnership(): Promise<void>;
}

export class RemoteClient implements Transport {
  readonly #tree: LinkedTree;
  readonly #pipe: Pipe;
  readonly #requests = new Set<Promise<void>>();
  #client: { id: string; connection: Connection; rejoined: Promise<void> } | undefined;
  #watching = "";
  #uncredited = 0;
  #behind: { caughtUp: Deferred; stall: NodeJS.Timeout } | undefined;

  constructor(tree: LinkedTree, socket: FrameSocket) {
    this.#tree = tree;
    this.#pipe = new Pipe(
      socket,
      (line) => this.#hear(line),
      () => this.hangUp(),
    );
  }

  welcome(): void {
    this.#pipe.send({ watching: [], openTurns: {} } satisfies Subscriptions);
  }

  /** Passes on a broadcast, and returns the id of the client that now has it. */
  tell(method: string, line: string): string | undefined {
    this.#client?.connection.send(method, line);
    if (line.includes('"notLoaded"')) this.#sendSubscriptions();
    return this.#client?.id;
  }

  async answered(): Promise<void> {
    await Promise.allSettled(this.#requests);
  }

  /** The pipe is closed first, so that open calls get no error reply, and the client's node sends them again. */
  hangUp(): void {
    this.#pipe.close();
    this.#tree.forget(this);
    this.#catchUp();
    if (this.#client) this.#tree.server.disconnect(this.#client.connection);
  }

  write(lines: string): void {
    if (lines.startsWith(ADDRESSED)) this.#sendSubscriptions();
    this.#uncredited += lines.length;
    this.#pipe.write(lines);
  }

  drained(): Promise<void> | undefined {
    if (this.#uncredited <= WINDOW) return undefined;
    this.#behind ??= { caughtUp: deferred(), stall: setTimeout(() => this.hangUp(), STALL_MS) };
    return this.#behind.caughtUp.promise;
  }

  /** A write that was fenced out is no answer. Stopping the tree hangs up, so the call goes to the new owner. */
  #refuse(request: ClientRequest, error: unknown): void {
    if (HeddleError.from(error).code !== "store_failed") request.refuse(error);
    else void this.#tree.checkOwnership().then(() => request.refuse(error));
  }

  #catchUp(): void {
    clearTimeout(this.#behind?.stall);
    this.#behind?.caughtUp.resolve();
    this.#behind = undefined;
  }

  #hear(line: string): void {
    if (!this.#client) this.#hearHello(Hello.parse(JSON.parse(line)));
    else if (line.startsWith(CREDIT)) {
      this.#uncredited -= Credit.parse(JSON.parse(line)).credit;
      if (this.#uncredited <= WINDOW) this.#catchUp();
      else this.#behind?.stall.refresh();
    } else {
      const { connection, rejoined } = this.#client;
      void rejoined.then(() => this.#tree.isHosting && connection.receive(line));
    }
  }

  #hearHello(hello: Hello): void {
    const { server, database, treeId } = this.#tree;
    const { clientId: id, name, experimentalApi, optedOut, declined } = hello;
    const services: LinkServices = { ...server.services, link: { database, treeId, hello } };
    const connection = server.connectWith(this, {
      methods: repeatableMethods,
      services,
      hearsBroadcasts: false,
      dispatcher: (local) => ({
        dispatch: (request) => {
          const refuse = (error: unknown): void => this.#refuse(request, error);
          const serving = local.dispatch({ ...request, refuse }).finally(() => this.#requests.delete(serving));
          this.#requests.add(serving);
          return serving;
        },
        answer: (requestId, answer) => local.answer(requestId, answer),
      }),
    });
    connection.initialize({ name, experimentalApi, optedOut: new Set(optedOut), declined: new Set(declined) });
    this.#watching = hello.watching.join();
    const rejoined = rejoin(services, connection, hello).then(
      () => this.#sendSubscriptions(),
      (error: unknown) => {
        logError(`Rejoining tree ${treeId}`, error);
        this.hangUp();
      },
    );
    this.#client = { id, connection, rejoined };
  }

  /** The client's node follows turns by their notifications, and is told of those that began before it watched. */
  #sendSubscriptions(): void {
    const connection = this.#client?.connection;
    if (!connection) return;
    const threads = this.#tree.loadedThreads();
    const watching = threads.flatMap(({ id, watchers }) => (watchers.has(connection) ? [id] : []));
    if (watching.join() === this.#watching) return;
    this.#watching = watching.join();
    const open = threads.filter((thread) => thread.openTurnId && thread.audience().has(connection));
    const openTurns = Object.fromEntries(open.map(({ id, openTurnId }) => [openTurnId, id]));
    this.#pipe.send({ watching, openTurns } satisfies Subscriptions);
  }
}
