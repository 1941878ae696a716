// One node of a cluster: an ordinary server whose store is PostgreSQL. It hosts the trees that the engine gives it,
// and takes its own clients' requests to whichever node has theirs.
import { setEnvironmentData } from "node:worker_threads";
import type { Connection, Service, Transport } from "../../actors/connection.ts";
import { type BootedWorkers, bootWorkers } from "../../workers/boot.ts";
import { resolveHome } from "../config/home.ts";
import type { Services } from "../server/method.ts";
import { Server, type ServerOptions } from "../server/server.ts";
import { migrate } from "../store/postgres/connection.ts";
import { lostTrees } from "../store/postgres/fence.ts";
import { PostgresDatabase } from "../store/postgres/postgres-database.ts";
import { builtFile } from "../support/built-file.ts";
import { ignore } from "../support/deferred.ts";
import { chooseTracing } from "../tracing/choose-tracing.ts";
import { Broadcasts } from "./broadcasts.ts";
import { Directory } from "./directory.ts";
import type { Engine } from "./engine.ts";
import { Peers } from "./peers.ts";
import { joinRivet } from "./rivet.ts";
import { ClusterRouter } from "./router.ts";
import { spanningMethods } from "./spanning-methods.ts";
import { Tenancy } from "./tenancy.ts";
import { Workspaces } from "./workspaces.ts";

export interface ClusterAddresses {
  databaseUrl: string;
  engineUrl: string;
}

/** The store's worker has a pool of its own. This one is for epochs and receipts. */
const OWN_CONNECTIONS = 2;
const FENCE_CHECK_MS = 5000;

export class ClusterNode extends Server {
  readonly owner: string;
  readonly database: PostgresDatabase;
  readonly peers: Peers;
  readonly directory = new Directory(this);
  readonly broadcasts = new Broadcasts(this);
  /** One for each of this node's own clients. */
  readonly routers = new Set<ClusterRouter>();
  readonly tenancies = new Map<string, Tenancy>();
  engine!: Engine;
  readonly #workspaces: Workspaces;
  readonly #fenceCheck = setInterval(() => this.stopLostTrees().catch(ignore), FENCE_CHECK_MS).unref();
  readonly #methods: Service<Services>["methods"];

  static async join({ databaseUrl, engineUrl }: ClusterAddresses, options: ServerOptions): Promise<ClusterNode> {
    await migrate(databaseUrl);
    setEnvironmentData("heddle.databaseUrl", databaseUrl);
    const booted = bootWorkers(resolveHome(options.home), { store: builtFile("postgres-worker.cjs") });
    const node = new ClusterNode(databaseUrl, { tracing: await chooseTracing(undefined), ...options }, booted);
    await node.peers.bus.connect();
    node.engine = await joinRivet(engineUrl, (actor) => new Tenancy(node, actor));
    return node;
  }

  private constructor(databaseUrl: string, options: ServerOptions, booted: BootedWorkers) {
    const initialData = (_: string, cwd: string): Promise<Record<string, never>> =>
      this.#workspaces.check(cwd).then(() => ({}));
    // The session of the bus stands in for the lock.
    super({ ...options, extensions: [{ initialData }], holdLock: () => ({ release: ignore }) }, booted);
    this.owner = booted.owner;
    this.database = new PostgresDatabase(databaseUrl, this.owner, OWN_CONNECTIONS);
    this.peers = new Peers(this, databaseUrl);
    this.#workspaces = new Workspaces(this.peers);
    this.#methods = spanningMethods(this.peers);
  }

  override connect(transport: Transport): Connection {
    return this.connectWith(transport, {
      methods: this.#methods,
      relaysBroadcasts: true,
      router: (connection) => new ClusterRouter(this, connection),
    });
  }

  /** Stops the trees that another node has taken. The engine does not tell an owner that it has been replaced. */
  async stopLostTrees(among: Iterable<Tenancy> = this.tenancies.values()): Promise<void> {
    const hosted = [...among].filter(({ isHosting }) => isHosting);
    if (hosted.length === 0) return;
    const ids = hosted.map(({ treeId }) => treeId);
    const lost = new Set(await this.database.read((sql) => lostTrees(sql, this.owner, ids)));
    for (const tenancy of hosted) if (lost.has(tenancy.treeId)) void tenancy.oust();
  }

  /** Hands its trees to the other nodes first, while their clients can still hear how their turns end. */
  override async close(): Promise<void> {
    await this.engine.leave();
    clearInterval(this.#fenceCheck);
    await super.close();
    await Promise.allSettled([this.peers.bus.close(), this.database.close()]);
  }
}
