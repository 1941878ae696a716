// Watching a whole server. It works only when asked, shares each sweep among its watchers, and ends when none is left.

import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { type Fleet, type FleetUpdate, isAtWork, mergeFleets } from "../../src/protocol/inspection.ts";
import type { PooledHost } from "../session/contract.ts";
import { takeCensus } from "./census.ts";
import { HostWatch } from "./host-watch.ts";
import type { Inspected } from "./inspected.ts";
import { RowLog } from "./row-log.ts";
import { Titles } from "./titles.ts";

const MIN_SWEEP_INTERVAL_MS = 250;
/** A large fleet is swept less often, so that sweeping never takes more than this share of the main thread. */
const MAX_TIME_SHARE = 0.04;
const RATE_WINDOW_MS = 3000;
const UNWATCHED_LIFE_MS = 60_000;

const inspectors = new WeakMap<Inspected, Inspector>();

export function inspectorOf(server: Inspected): Inspector {
  const inspector = inspectors.get(server) ?? new Inspector(server);
  inspectors.set(server, inspector);
  return inspector;
}

class Inspector {
  readonly #server: Inspected;
  readonly #node = `${hostname()}:${process.pid}`;
  readonly #hosts = new WeakMap<PooledHost, HostWatch>();
  readonly #log = new RowLog();
  readonly #titles: Titles;
  readonly #expiry: NodeJS.Timeout;
  #samples: { atMs: number; turns: number; tokens: number }[] = [];
  #fleet: Fleet | null = null;
  #sweeping: Promise<Fleet> | null = null;
  #nextSweepAtMs = 0;

  constructor(server: Inspected) {
    this.#server = server;
    this.#titles = new Titles(server);
    server.clients.join(this.#titles);
    this.#expiry = setTimeout(() => {
      server.clients.leave(this.#titles);
      inspectors.delete(server);
    }, UNWATCHED_LIFE_MS).unref();
  }

  /** A watcher that is up to date waits for the next sweep. */
  async watch(cursor: string | null): Promise<FleetUpdate> {
    this.#expiry.refresh();
    const isCurrent = performance.now() < this.#nextSweepAtMs;
    const fleet = (isCurrent && this.#log.hasChangesSince(cursor) && this.#fleet) || (await this.#nextSweep());
    return { fleet, ...this.#log.read(cursor) };
  }

  #nextSweep(): Promise<Fleet> {
    this.#sweeping ??= sleep(Math.max(this.#nextSweepAtMs - performance.now(), 0))
      .then(() => this.#sweep())
      .finally(() => {
        this.#sweeping = null;
      });
    return this.#sweeping;
  }

  async #sweep(): Promise<Fleet> {
    const server = this.#server;
    const hosts = server.pool.hosts.map((host) => this.#watchOf(host));
    await Promise.all(hosts.map((host) => host.refresh()));
    const beganAtMs = performance.now();
    const { rows, states } = takeCensus(server, hosts, this.#titles);
    this.#log.replaceWith(rows);
    this.#titles.lookUp();
    const whole: Fleet = {
      atMs: Date.now(),
      nodes: [
        { name: this.#node, state: server.managerTimeline.current.state, memoryBytes: process.memoryUsage.rss() },
      ],
      states,
      ...this.#rates(beganAtMs),
      workers: hosts.map((host) => host.load(this.#node)),
      waiting: [...rows.values()].filter(({ state }) => isAtWork(state)),
      failures: server.endedSessions.failed.map(({ session }) => session),
    };
    this.#fleet = mergeFleets([whole]);
    this.#nextSweepAtMs = beganAtMs + Math.max(MIN_SWEEP_INTERVAL_MS, (performance.now() - beganAtMs) / MAX_TIME_SHARE);
    return this.#fleet;
  }

  #watchOf(host: PooledHost): HostWatch {
    const watch = this.#hosts.get(host) ?? new HostWatch(host);
    this.#hosts.set(host, watch);
    return watch;
  }

  #rates(atMs: number): Pick<Fleet, "turnsPerSecond" | "tokensPerSecond"> {
    const now = { atMs, ...this.#server.totals };
    const newestOld = this.#samples.findLastIndex((sample) => atMs - sample.atMs >= RATE_WINDOW_MS);
    this.#samples = [...this.#samples.slice(Math.max(newestOld, 0)), now];
    const [then = now] = this.#samples;
    const seconds = (atMs - then.atMs) / 1000 || 1;
    return {
      turnsPerSecond: (now.turns - then.turns) / seconds,
      tokensPerSecond: (now.tokens - then.tokens) / seconds,
    };
  }
}
