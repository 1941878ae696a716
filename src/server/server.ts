// Puts a server together: the store's worker, the session hosts, the actors and the method table.
import { Connection, type Dispatcher, type Transport } from "../../actors/clients/connection.ts";
import { createSystem, type System, type SystemOptions } from "../../actors/system.ts";
import { type BootedWorkers, bootWorkers, type WorkerFiles } from "../../workers/boot.ts";
import { HostPool } from "../../workers/host-pool.ts";
import { ConfigLoader } from "../config/config-loader.ts";
import { resolveHome } from "../config/home.ts";
import { holdProcessLock, type ProcessLock, removeDeadLocks } from "../store/sqlite/process-lock.ts";
import { LocalDispatcher } from "./dispatcher.ts";
import type { MethodTable, Services } from "./method.ts";
import { methods as METHODS } from "./methods.ts";
import { onlyNode } from "./nodes.ts";

export interface ServerOptions extends SystemOptions {
  /** By default `HEDDLE_HOME`, or `~/.heddle`. */
  home?: string;
  /** The folder in which threads work unless they say otherwise. */
  cwd?: string;
  /** Settings above config.toml, as an object or as `key=value` strings. */
  config?: Record<string, unknown>;
  overrides?: string[];
  profile?: string;
  workerFiles?: WorkerFiles;
  /** Shows the store's other users that this process is alive. By default that is a lock on a file in the home. */
  holdLock?(home: string, owner: string): Pick<ProcessLock, "release">;
}

/** How a connection differs from the usual, as those of a cluster do. */
export interface ConnectionOptions {
  methods?: MethodTable;
  services?: Services;
  hearsBroadcasts?: boolean;
  /** Makes the connection's dispatcher from the one that serves requests here. */
  dispatcher?(local: Dispatcher, connection: Connection): Dispatcher;
}

function lockHome(home: string, owner: string): ProcessLock {
  const lock = holdProcessLock(home, owner);
  removeDeadLocks(home);
  return lock;
}

export class Server {
  readonly home: string;
  readonly system: System;
  readonly services: Services;
  readonly configs: ConfigLoader;
  readonly pool: HostPool;
  readonly #tracing: ServerOptions["tracing"];
  readonly #lock: Pick<ProcessLock, "release">;
  readonly #connections = new Set<Connection>();

  /** Returns at once: the workers boot while the first requests are read. */
  constructor(
    {
      cwd = process.cwd(),
      config,
      overrides,
      profile,
      workerFiles,
      holdLock = lockHome,
      ...options
    }: ServerOptions = {},
    booted?: BootedWorkers,
  ) {
    const home = resolveHome(options.home);
    this.configs = new ConfigLoader({ home, cwd, config, overrides, profile });
    const { owner, stores, piscina } = booted ?? bootWorkers(home, workerFiles);
    // The main thread holds the lock, so that it outlives any worker.
    this.#lock = holdLock(home, owner);
    this.pool = new HostPool({ home, piscina, config: this.configs.server(), openStorePort: () => stores.openPort() });
    const parts = { home, store: stores.store, configs: this.configs };
    this.system = createSystem({ ...parts, pool: this.pool }, options);
    const { threads, agents, clients, mcp, inspected } = this.system;
    this.services = { ...parts, threads, agents, clients, mcp, nodes: onlyNode(threads, inspected) };
    this.home = home;
    this.#tracing = options.tracing;
  }

  get isServing(): boolean {
    return this.system.manager.isServing;
  }

  /** Runs work that a shutdown waits for. Once a shutdown has begun, it is refused. */
  readonly track = <Result>(work: () => Promise<Result>): Promise<Result> => this.system.manager.track(work);

  /** Rejects, naming the file, if the store is corrupt or from a newer version. */
  async ready(): Promise<void> {
    await this.services.store.readProject("");
  }

  connect(transport: Transport): Connection {
    return this.connectWith(transport, {});
  }

  connectWith(transport: Transport, options: ConnectionOptions): Connection {
    const { methods = METHODS, services = this.services, hearsBroadcasts = true, dispatcher } = options;
    const dispatcherFor = (connection: Connection): Dispatcher => {
      const local = new LocalDispatcher({ methods, services, track: this.track }, connection);
      return dispatcher?.(local, connection) ?? local;
    };
    const { clients } = this.system;
    const connection = new Connection(
      { methods, clients, hearsBroadcasts, tracing: this.#tracing, dispatcherFor },
      transport,
    );
    this.#connections.add(connection);
    return connection;
  }

  disconnect(connection: Connection): void {
    this.#connections.delete(connection);
    connection.close();
  }

  /** Lets requests in flight finish for up to 10 s, closes every session, and answers whatever is left. */
  async close(): Promise<void> {
    await this.system.manager.shutdown();
    for (const connection of this.#connections) this.disconnect(connection);
    this.#lock.release();
  }
}
