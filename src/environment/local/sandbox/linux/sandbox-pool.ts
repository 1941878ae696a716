// The sandboxes of one launcher process. Each owner has one for its new commands. When its policy changes it gets a
// successor on the same loopback, and the old one lasts until its processes have ended.
import type { Server } from "node:net";
import type { Child } from "../../process/child.ts";
import type { LauncherReport, SandboxSpec, SpawnSpec } from "../../process/messages.ts";
import { listenInside } from "./listen-inside.ts";
import { RunningSandbox } from "./running-sandbox.ts";

/** An empty sandbox costs memory and saves its next command some milliseconds. */
const IDLE_MS = 60_000;
const MAX_IDLE = 48;
const WATCH_INTERVAL_MS = 100;
/** The watchdog takes at most this share of the launcher's time. */
const WATCH_SHARE = 1 / 5;

/** A network namespace, which a sandbox hands on to its successor. */
interface Loopback {
  id: number;
  listening?: Promise<void>;
}

export class SandboxPool {
  readonly #report: (report: LauncherReport, listener?: Server) => void;
  readonly #loopbacks = new WeakMap<RunningSandbox, Loopback>();
  #lastLoopbackId = 0;
  /** By owner, oldest first. */
  readonly #sandboxes = new Map<string, RunningSandbox[]>();
  /** Least recently used first. */
  readonly #idle = new Map<RunningSandbox, NodeJS.Timeout>();
  /** By owner, what its next command is to be told. */
  readonly #notes = new Map<string, string>();
  #watchdog: NodeJS.Timeout | undefined;

  constructor(report: (report: LauncherReport, listener?: Server) => void) {
    this.#report = report;
  }

  run(id: number, child: Child, spec: SpawnSpec, wanted: SandboxSpec, tag: number): void {
    const sandbox = this.#sandboxFor(wanted);
    this.#wake(sandbox);
    const note = this.#notes.get(wanted.owner);
    if (note) child.note(note);
    this.#notes.delete(wanted.owner);
    sandbox.run(id, child, spec, tag);
    this.#watchdog ??= setTimeout(() => this.#watch(), WATCH_INTERVAL_MS);
  }

  /** Kills the running commands with these tags, and all that they started. */
  async kill(tags: ReadonlySet<number>): Promise<void> {
    const holders = tags.size > 0 ? this.#busy().filter((sandbox) => sandbox.runsAnyOf(tags)) : [];
    await Promise.all(holders.map((sandbox) => sandbox.kill(tags)));
  }

  async end(owner: string): Promise<void> {
    this.#notes.delete(owner);
    await Promise.all(this.#of(owner).map((sandbox) => sandbox.end(null)));
  }

  endAll(): void {
    for (const owner of this.#sandboxes.keys()) void this.end(owner);
  }

  #busy(): RunningSandbox[] {
    return [...this.#sandboxes.values()].flat().filter(({ isEmpty }) => !isEmpty);
  }

  #of(owner: string): RunningSandbox[] {
    return this.#sandboxes.get(owner) ?? [];
  }

  #sandboxFor(spec: SandboxSpec): RunningSandbox {
    const living = this.#of(spec.owner).filter(({ isEnding }) => !isEnding);
    const same = living.find((sandbox) => sandbox.spec.fingerprint === spec.fingerprint);
    if (same) return same;
    for (const sandbox of living) if (sandbox.isEmpty) void sandbox.end(null);
    const busy = living.findLast(({ isEmpty, network }) => spec.ownNetwork && !isEmpty && network !== null);
    const loopback = (busy && this.#loopbacks.get(busy)) ?? { id: ++this.#lastLoopbackId };
    const sandbox: RunningSandbox = new RunningSandbox(spec, busy?.network ?? null, {
      onNetwork: (network) => this.#listen(spec, loopback, network),
      onEmpty: () => this.#rest(sandbox),
      onEnd: () => this.#remove(sandbox),
    });
    this.#loopbacks.set(sandbox, loopback);
    this.#sandboxes.set(spec.owner, [...this.#of(spec.owner), sandbox]);
    return sandbox;
  }

  async #listen({ proxied, owner, perl }: SandboxSpec, loopback: Loopback, network: number): Promise<void> {
    if (!proxied) return;
    loopback.listening ??= listenInside(perl, network, (protocol, listener) =>
      this.#report({ type: "listening", owner, network: loopback.id, protocol }, listener),
    );
    await loopback.listening;
  }

  #rest(sandbox: RunningSandbox): void {
    this.#wake(sandbox);
    this.#idle.set(
      sandbox,
      setTimeout(() => void sandbox.end(null), IDLE_MS),
    );
    const [oldest] = this.#idle.keys();
    if (!oldest || this.#idle.size <= MAX_IDLE) return;
    this.#wake(oldest);
    void oldest.end(null);
  }

  #wake(sandbox: RunningSandbox): void {
    clearTimeout(this.#idle.get(sandbox));
    this.#idle.delete(sandbox);
  }

  #remove(sandbox: RunningSandbox): void {
    const { owner } = sandbox.spec;
    const rest = this.#of(owner).filter((other) => other !== sandbox);
    if (rest.length > 0) this.#sandboxes.set(owner, rest);
    else this.#sandboxes.delete(owner);
    const loopback = this.#loopbacks.get(sandbox);
    if (loopback?.listening && !rest.some((other) => this.#loopbacks.get(other) === loopback)) {
      const release = (): void => this.#report({ type: "networkEnded", network: loopback.id });
      loopback.listening.then(release, release);
    }
    this.#wake(sandbox);
  }

  #watch(): void {
    const startedAtMs = Date.now();
    const busy = this.#busy();
    for (const sandbox of busy) sandbox.enforceLimits((note) => this.#notes.set(sandbox.spec.owner, note));
    const delayMs = Math.max(WATCH_INTERVAL_MS, (Date.now() - startedAtMs) / WATCH_SHARE);
    this.#watchdog = busy.length > 0 ? setTimeout(() => this.#watch(), delayMs) : undefined;
  }
}
