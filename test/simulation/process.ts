// One simulated server process: the real server, pool, hosts, sessions, links and store logic, with no real thread
// between them. Only the model, the config files and the MCP servers are made up.
import { Session } from "../../actors/session/session.ts";
import { UNKNOWN_MODEL } from "../../src/model/catalogue/catalogue.ts";
import { HeddleError } from "../../src/protocol/errors.ts";
import { ThreadManager } from "../../src/server/thread-manager.ts";
import { sqlStore } from "../../src/store/sql/sql-store.ts";
import { Link } from "../../workers/link.ts";
import { linkToStore, remoteStore } from "../../workers/remote-store.ts";
import { serveSessions } from "../../workers/serve-sessions.ts";
import { TestClient } from "../support/client.ts";
import type { Port } from "./network.ts";
import { CONFIG, type World } from "./world.ts";

interface Worker {
  port: Port;
  sessions: Session[];
  /** Tells the pool that the worker has died. */
  exit(): void;
}

export class Process {
  readonly world: World;
  readonly server;
  readonly workers = new Set<Worker>();
  readonly clients = new Set<TestClient & { disconnect(): void }>();
  /** By session, the names of the MCP servers that it was last given. */
  readonly attachedMcp = new Map<string, string[]>();
  readonly #store;
  readonly #storePorts: Port[] = [];

  constructor(world: World, owner: string) {
    const { home, newId, extensions } = world;
    this.world = world;
    this.#store = sqlStore(world.database, { self: owner, isAlive: () => false });
    const storeLink = linkToStore(this.#openStorePort());
    const stores = {
      store: remoteStore((operation, args) => storeLink.call("run", operation, args)),
      openPort: () => this.#openStorePort(),
    };
    const piscina = { run: (task, { signal }) => this.#runWorker(task, signal), destroy: async () => {} };
    const options = { home, cwd: world.root, config: CONFIG, newId, extensions, holdLock: () => ({ release() {} }) };
    this.server = new ThreadManager(options, { owner, stores, piscina } as never).server;
    Object.assign(this.server.configs, world.configs);
    this.server.system.mcp.hub = async () => ({
      attach: async (sessionId, servers) => {
        this.attachedMcp.set(
          sessionId,
          servers.map(({ name }) => name),
        );
        return [];
      },
      status: async (servers) => servers,
    });
  }

  get sessions() {
    return [...this.workers].flatMap(({ sessions }) => sessions.filter(({ host, key }) => host.sessions.has(key)));
  }

  connect() {
    const client = new TestClient((line) => connection.receive(line));
    const connection = this.server.connect({
      write: (lines) => {
        for (const line of lines.trimEnd().split("\n")) client.receive(line);
      },
      drained: () => undefined,
    });
    const connected = Object.assign(client, {
      disconnect: () => {
        this.clients.delete(connected);
        this.server.disconnect(connection);
      },
    });
    this.clients.add(connected);
    void client.initialize().catch(() => {});
    return connected;
  }

  /** The main thread hears of it some time later, as it would of a real worker. */
  loseWorker(worker: Worker) {
    this.#endWorker(worker);
    void this.world.network.delay().then(worker.exit);
  }

  /** As kill -9: nothing more is stored or said. */
  kill() {
    for (const client of this.clients) {
      client.close(new HeddleError("disconnected", "The server was killed."));
      client.receive = () => {};
    }
    for (const port of this.#storePorts) port.kill();
    for (const worker of this.workers) this.#endWorker(worker);
    this.world.network.lanes.clear();
    this.world.clock.timers.clear();
  }

  #openStorePort() {
    const { port1, port2 } = this.world.network.channel();
    const run = (operation, args) => (operation === "close" ? undefined : this.#store[operation](...args));
    new Link(port1 as never, { run });
    this.#storePorts.push(port1);
    return port2 as never;
  }

  #runWorker(task, signal: AbortSignal) {
    const { streamModel } = this.world;
    const modelProfiles = { known: () => UNKNOWN_MODEL, learn: async () => UNKNOWN_MODEL };
    const { promise: exited, reject } = Promise.withResolvers();
    const worker: Worker = { port: task.port, sessions: [], exit: () => reject(new Error("it was killed")) };
    class Simulated extends Session {
      constructor(...[host, ...rest]: ConstructorParameters<typeof Session>) {
        super(Object.assign(host, { streamModel, modelProfiles }), ...rest);
        worker.sessions.push(this);
      }
    }
    this.workers.add(worker);
    signal.addEventListener("abort", () => this.#endWorker(worker));
    // Budgets so small that threads hibernate, and ephemeral ones are evicted.
    void serveSessions({ ...task, memory: { historyBytes: 2000, ephemeralBytes: 14_000 } }, Simulated);
    return exited;
  }

  #endWorker(worker: Worker) {
    this.workers.delete(worker);
    worker.port.kill();
  }
}
