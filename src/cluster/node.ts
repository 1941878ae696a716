// One node of a cluster: an ordinary server whose store is PostgreSQL. It hosts the trees that the engine gives it,
// and takes its own clients' requests to whichever node has theirs.

import { setEnvironmentData } from "node:worker_threads";
import type { Connection, Transport } from "../../actors/clients/connection.ts";
import { type BootedWorkers, bootWorkers } from "../../workers/boot.ts";
import { resolveHome } from "../config/home.ts";
import type { Services } from "../server/method.ts";
import { methods } from "../server/methods.ts";
import { Server, type ServerOptions } from "../server/server.ts";
import { migrate } from "../store/postgres/connection.ts";
import { lostTrees } from "../store/postgres/fence.ts";
import { PostgresDatabase } from "../store/postgres/postgres-database.ts";
import { builtFile } from "../support/built-file.ts";
import { ignore } from "../support/deferred.ts";
import { logIfBug } from "../support/log.ts";
import { chooseTracing } from "../tracing/choose-tracing.ts";
import { allNodes, answersOf, type ClusterPeers } from "./all-nodes.ts";
import { Broadcasts } from "./broadcasts.ts";
import { Directory } from "./directory.ts";
import type { Engine } from "./engine.ts";
import { HostedTree } from "./hosted-tree.ts";
import { Peers } from "./peers.ts";
import { joinRivet } from "./rivet.ts";
import { ClusterRouter, type OwnClient } from "./router.ts";
import { Workspaces } from "./workspaces.ts";

export interface ClusterAddresses {
  databaseUrl: string;
  engineUrl: string;
}

/** The store's worker has a pool of its own. This one is for epochs and receipts. */
const OWN_CONNECTIONS = 2;
const FENCE_CHECK_MS = 5000;

export class ClusterNode extends Server {
  readonly #owner: string;
  readonly #database: PostgresDatabase;
  readonly #peers: ClusterPeers;
  readonly #directory: Directory;
  readonly #workspaces: Workspaces;
  /** The services of this node's own clients, whose questions go to every node. */
  readonly #clusterServices: Services;
  readonly #ownClients = new Set<OwnClient>();
  readonly #hostedTrees = new Map<string, HostedTree>();
  readonly #fenceCheck = setInterval(() => this.#stopLostTrees().catch(logIfBug), FENCE_CHECK_MS).unref();
  #engine!: Engine;

  static async join({ databaseUrl, engineUrl }: ClusterAddresses, options: ServerOptions): Promise<ClusterNode> {
    await migrate(databaseUrl);
    setEnvironmentData("heddle.databaseUrl", databaseUrl);
    const booted = bootWorkers(resolveHome(options.home), { store: builtFile("postgres-worker.cjs") });
    const node = new ClusterNode(databaseUrl, { tracing: await chooseTracing(undefined), ...options }, booted);
    await node.#peers.bus.connect();
    const parts = {
      server: node,
      database: node.#database,
      owner: node.#owner,
      hostedTrees: node.#hostedTrees,
      loadedIn: (treeId: string) => node.system.agents.trees.loadedIn(treeId),
      checkOwnership: (tree: HostedTree) => node.#stopLostTrees([tree]).catch(logIfBug),
    };
    node.#engine = await joinRivet(engineUrl, (actor) => new HostedTree(parts, actor));
    return node;
  }

  private constructor(databaseUrl: string, options: ServerOptions, booted: BootedWorkers) {
    const initialData = (_: string, cwd: string): Promise<Record<string, never>> =>
      this.#workspaces.check(cwd).then(() => ({}));
    // No lock file is needed: the bus's PostgreSQL session shows that this node is alive.
    super({ ...options, extensions: [{ initialData }], holdLock: () => ({ release: ignore }) }, booted);
    const { owner } = booted;
    const { threads, nodes: local } = this.services;
    const broadcasts = new Broadcasts({
      threads,
      hostedTrees: this.#hostedTrees,
      ownClients: this.#ownClients,
      tellOtherNodes: (broadcast) => this.#peers.tell("broadcast", broadcast),
      checkOwnership: (tree) => void this.#stopLostTrees([tree]).catch(logIfBug),
    });
    this.system.clients.join(broadcasts);
    const answers = answersOf({ owner, local, threads, deliver: (broadcast) => broadcasts.deliver(broadcast) });
    const peers = new Peers(databaseUrl, owner, answers, () => this.#stopLostTrees());
    this.#owner = owner;
    this.#peers = peers;
    this.#database = new PostgresDatabase(databaseUrl, owner, OWN_CONNECTIONS);
    this.#directory = new Directory(this.services, (threadId) => peers.gather("treeOf", threadId));
    this.#workspaces = new Workspaces((path) => peers.gather("folder", path));
    this.#clusterServices = { ...this.services, nodes: allNodes(peers, local) };
  }

  override connect(transport: Transport): Connection {
    const services = this.#clusterServices;
    const parts = {
      methods,
      services,
      track: this.track,
      directory: this.#directory,
      engine: this.#engine,
      ownClients: this.#ownClients,
    };
    return this.connectWith(transport, {
      services,
      hearsBroadcasts: false,
      dispatcher: (local, connection) => new ClusterRouter(parts, local, connection),
    });
  }

  /** Hands its trees to the other nodes first, while their clients can still hear how their turns end. */
  override async close(): Promise<void> {
    await this.#engine.leave();
    clearInterval(this.#fenceCheck);
    await super.close();
    await Promise.all([this.#peers.bus.close().catch(logIfBug), this.#database.close().catch(logIfBug)]);
  }

  /** Stops the trees that another node has taken. The engine does not tell an owner that it has been replaced. */
  async #stopLostTrees(among: Iterable<HostedTree> = this.#hostedTrees.values()): Promise<void> {
    const hosted = [...among].filter(({ isHosting }) => isHosting);
    if (hosted.length === 0) return;
    const ids = hosted.map(({ treeId }) => treeId);
    const lost = new Set(await this.#database.read((sql) => lostTrees(sql, this.#owner, ids)));
    for (const tree of hosted) if (lost.has(tree.treeId)) void tree.supersede();
  }
}
