// One simulated server process: the real manager, sessions, links and store logic, with no real thread between them.
import { Connection } from "../../actors/connection.ts";
import { Manager } from "../../actors/manager/manager.ts";
import { Session } from "../../actors/session/session.ts";
import { SessionHost } from "../../actors/session/session-host.ts";
import { HeddleError } from "../../src/protocol/errors.ts";
import { methods } from "../../src/server/methods.ts";
import { sqlStore } from "../../src/store/sql/sql-store.ts";
import { Addressed, forwarderTo } from "../../src/support/remote.ts";
import { remoteStore } from "../../workers/remote-store.ts";
import { TestClient } from "../support/client.ts";
import type { World } from "./world.ts";

const lost = () => new HeddleError("worker_lost", "The worker was lost.");

class Host {
  peers = new Map<number, any>();
  sessions: SessionHost;
  link;
  #own;

  constructor(process: Process) {
    const { world } = process;
    const { store, link: toStore } = process.connectStore();
    // Small enough that hibernation happens.
    const memory = { historyBytes: 2000, ephemeralBytes: 1e9 };
    this.sessions = new SessionHost({ home: world.home, store, streamModel: world.streamModel, memory });
    const api = {
      ...forwarderTo(this.sessions.sessions, lost),
      open: (key, spec) => new Session(this.sessions, key, spec, new Addressed(toMain as never, key)).start(),
    };
    const [toHost, toMain] = world.network.connect<any, any>(forwarderTo(this.peers, lost), api);
    this.link = toHost;
    this.#own = [toMain, toStore];
  }

  get live(): Session[] {
    return Array.from(this.sessions.sessions.values(), ({ session }) => session);
  }

  /** Its thread is gone, though the main thread does not know yet. */
  die() {
    for (const link of this.#own) link.close(lost());
    for (const session of this.live) session.send({ type: "fault", error: lost() });
  }

  mourn() {
    this.link.close(lost());
    for (const peer of [...this.peers.values()])
      peer.hear([{ type: "stopped", failure: { code: "worker_lost", message: "lost" } }]);
  }
}

export class Process {
  world: World;
  manager: Manager;
  hosts: Host[];
  connection: Connection;
  client = new TestClient((line) => this.connection.receive(line));
  #store;
  #storeLinks: any[] = [];
  #nextKey = 0;

  constructor(world: World, owner: string) {
    this.world = world;
    this.#store = sqlStore(world.database, { self: owner, isAlive: () => false });
    this.hosts = [new Host(this), new Host(this)];
    const pool = { hosts: [], open: (spec, peer) => this.#open(spec, peer), close: async () => {} };
    const { home, configs, newId } = world;
    this.manager = new Manager({ home, configs, newId, pool, store: this.connectStore().store });
    this.connection = new Connection(
      { manager: this.manager, context: { manager: this.manager, configs }, methods },
      {
        write: (lines) => {
          for (const line of lines.trimEnd().split("\n")) this.client.receive(line);
        },
        drained: () => undefined,
      },
    );
  }

  connectStore() {
    const run = (operation, args) => (operation === "close" ? undefined : this.#store[operation](...args));
    const [link, storeEnd] = this.world.network.connect<any, any>({}, { run });
    this.#storeLinks.push(link, storeEnd);
    return { link, store: remoteStore((operation, args) => link.call("run", operation, args)) };
  }

  /** The main thread hears of it some time later, as it would of a real worker. */
  loseHost(host: Host) {
    host.die();
    this.world.network.post([], () => {
      if (!this.hosts.includes(host)) return;
      this.hosts[this.hosts.indexOf(host)] = new Host(this);
      host.mourn();
    });
  }

  /** As kill -9: nothing more is stored or said. */
  kill() {
    this.client.close(new HeddleError("disconnected", "The server was killed."));
    this.client.receive = () => {};
    for (const link of this.#storeLinks) link.close(lost());
    for (const host of this.hosts) host.die();
    this.manager.actor.stop();
    this.world.network.lanes.clear();
  }

  #open(spec, peer) {
    const [host, key] = [this.world.random.pick(this.hosts), this.#nextKey++];
    host.peers.set(key, peer);
    void peer.stopped.then(() => host.peers.delete(key));
    host.link.cast("open", key, spec);
    return new Addressed<any>(host.link, key);
  }
}
