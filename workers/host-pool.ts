// The session hosts: which one gets a session, and when another is started.
import type { MessagePort } from "node:worker_threads";
import type { Piscina } from "piscina";
import { waitFor } from "xstate";
import type { SessionCommands, SessionPeer, SessionPool, SessionSpec } from "../actors/session/contract.ts";
import type { ServerConfig } from "../src/protocol/runtime.ts";
import type { Remote } from "../src/support/remote.ts";
import { SupervisedHost } from "./supervised-host.ts";

export interface HostPoolOptions {
  home: string;
  config: ServerConfig;
  openStorePort(): MessagePort;
  piscina: Piscina;
}

/** A host costs memory and JIT warm-up, so the pool grows only once each has this many sessions. */
const SESSIONS_BEFORE_GROWING = 128;
/** The shared hosts divide the budgets for memory and sockets among them; a role's host gets this much on top. */
const DEDICATED_SHARE = 1 / 16;

export class HostPool implements SessionPool {
  readonly #options: HostPoolOptions;
  readonly #shared: SupervisedHost[] = [];
  readonly #dedicated = new Map<string, SupervisedHost>();

  constructor(options: HostPoolOptions) {
    this.#options = options;
    while (this.#shared.length < options.config.workers.min) this.#shared.push(this.#startHost());
  }

  get hosts(): SupervisedHost[] {
    return [...this.#shared, ...this.#dedicated.values()];
  }

  open(spec: SessionSpec, peer: SessionPeer, dedicatedTo: string | null): Remote<SessionCommands> {
    return ((dedicatedTo !== null && this.#hostOfRole(dedicatedTo)) || this.#sharedHost()).open(spec, peer);
  }

  async started(): Promise<void> {
    await Promise.all(
      this.#shared.map(({ actor }) => waitFor(actor, (snapshot) => snapshot.matches({ Up: "Serving" }))),
    );
  }

  async close(): Promise<void> {
    await Promise.all(this.hosts.map((host) => host.close()));
    await this.#options.piscina.destroy();
  }

  /** Past the cap, a role shares the common hosts. */
  #hostOfRole(role: string): SupervisedHost | undefined {
    if (!this.#dedicated.has(role) && this.#dedicated.size < this.#options.config.workers.maxDedicated) {
      this.#dedicated.set(role, this.#startHost(`role ${role}`, DEDICATED_SHARE));
    }
    return this.#dedicated.get(role);
  }

  #sharedHost(): SupervisedHost {
    const lightest = this.#shared.reduce((best, host) => (host.load < best.load ? host : best));
    if (lightest.load < SESSIONS_BEFORE_GROWING || this.#shared.length >= this.#options.config.workers.max)
      return lightest;
    const added = this.#startHost();
    this.#shared.push(added);
    return added;
  }

  #startHost(name = `shared ${this.#shared.length + 1}`, share = 1 / this.#options.config.workers.max): SupervisedHost {
    const { home, config, openStorePort } = this.#options;
    const memory = {
      historyBytes: config.memory.historyBytes * share,
      ephemeralBytes: config.memory.ephemeralBytes * share,
    };
    return new SupervisedHost({
      name,
      unresponsiveMs: config.workers.unresponsiveMs,
      openStorePort,
      run: (port, signal) =>
        this.#options.piscina.run(
          { port, home, memory, socketShare: share },
          { transferList: [port] as never, signal },
        ),
    });
  }
}
