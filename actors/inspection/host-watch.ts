// What is known of one worker and its sessions. A worker that hangs keeps its last reports, and holds nobody up.

import { setTimeout as sleep } from "node:timers/promises";
import type { WorkerLoad } from "../../src/protocol/inspection.ts";
import { logIfBug } from "../../src/support/log.ts";
import type { HostSurvey, PooledHost, SessionReport } from "../session/contract.ts";
import { dotted } from "../session/timeline.ts";
import { type HostedSession, hostedSession } from "./inspected.ts";

const PATIENCE_MS = 1000;

export class HostWatch {
  readonly #host: PooledHost;
  readonly #reports = new WeakMap<object, SessionReport>();
  #figures: Omit<HostSurvey, "changed"> | null = null;
  #asking = false;
  #afresh = true;

  constructor(host: PooledHost) {
    this.#host = host;
  }

  async refresh(): Promise<void> {
    if (this.#asking) return;
    this.#figures = null;
    await Promise.race([this.#ask(), sleep(PATIENCE_MS, undefined, { ref: false })]);
  }

  forEachSession(visit: (session: HostedSession, report: SessionReport) => void): void {
    for (const peer of this.#host.peers.values()) {
      const report = this.#reports.get(peer);
      if (report) visit(hostedSession(peer), report);
    }
  }

  load(node: string): WorkerLoad {
    const { name, actor, peers } = this.#host;
    const { value, context } = actor.getSnapshot();
    const figures = this.#figures ?? { busy: null, heapBytes: null };
    return { node, name, state: dotted(value), sessions: peers.size, restarts: context.restarts, ...figures };
  }

  async #ask(): Promise<void> {
    this.#asking = true;
    // It fails when the worker is lost, which the host's own state shows.
    const survey = await this.#host.survey(this.#afresh).catch(logIfBug);
    this.#asking = false;
    if (!survey) return;
    const { changed, ...figures } = survey;
    this.#afresh = false;
    this.#figures = figures;
    for (const [key, report] of changed) {
      const peer = this.#host.peers.get(key);
      if (peer) this.#reports.set(peer, report);
    }
  }
}
