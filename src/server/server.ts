// Puts a server together: the store's worker, the session hosts, the manager and the method table.
import { Connection, type Service, type Transport } from "../../actors/connection.ts";
import { Manager, type ManagerParts } from "../../actors/manager/manager.ts";
import { type BootedWorkers, bootWorkers, type WorkerFiles } from "../../workers/boot.ts";
import { HostPool } from "../../workers/host-pool.ts";
import { ConfigLoader } from "../config/config-loader.ts";
import { resolveHome } from "../config/home.ts";
import { holdProcessLock, type ProcessLock, removeDeadLocks } from "../store/sqlite/process-lock.ts";
import type { Services } from "./method.ts";
import { methods } from "./methods.ts";

export interface ServerOptions extends Omit<ManagerParts, "home" | "store" | "pool" | "configs"> {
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

function lockHome(home: string, owner: string): ProcessLock {
  const lock = holdProcessLock(home, owner);
  removeDeadLocks(home);
  return lock;
}

export class Server {
  readonly manager: Manager;
  readonly configs: ConfigLoader;
  readonly pool: HostPool;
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
    this.manager = new Manager({ ...options, home, store: stores.store, pool: this.pool, configs: this.configs });
  }

  /** Rejects, naming the file, if the store is corrupt or from a newer version. */
  async ready(): Promise<void> {
    await this.manager.store.readProject("");
  }

  connect(transport: Transport): Connection {
    return this.connectWith(transport, {});
  }

  /** A connection that is served otherwise than usual, as those of a cluster are. */
  connectWith(transport: Transport, service: Partial<Service<Services>>): Connection {
    const { manager, configs } = this;
    const connection = new Connection({ manager, context: { manager, configs }, methods, ...service }, transport);
    this.#connections.add(connection);
    return connection;
  }

  disconnect(connection: Connection): void {
    this.#connections.delete(connection);
    connection.close();
  }

  /** Lets requests in flight finish for up to 10 s, closes every session, and answers whatever is left. */
  async close(): Promise<void> {
    await this.manager.shutdown();
    for (const connection of this.#connections) this.disconnect(connection);
    this.#lock.release();
  }
}
