// One slot in the pool: the host machine, bound to the worker that fills that slot now.
import { MessageChannel, type MessagePort } from "node:worker_threads";
import { type Actor, createActor } from "xstate";
import type { HostSurvey, PooledHost, SessionCommands, SessionPeer, SessionSpec } from "../actors/session/contract.ts";
import { type HostEvent, hostMachine } from "../machines/host.ts";
import { HeddleError, messageOf, shuttingDown } from "../src/protocol/errors.ts";
import { ignore } from "../src/support/deferred.ts";
import { logError } from "../src/support/log.ts";
import { Addressed, forwarderTo, type Remote } from "../src/support/remote.ts";
import type { HostApi, MainApi } from "./host-protocol.ts";
import { Link } from "./link.ts";

interface HostOptions {
  name: string;
  unresponsiveMs: number;
  openStorePort(): MessagePort;
  /** Runs a host on a port until the signal aborts; rejects when its worker dies. */
  run(port: MessagePort, signal: AbortSignal): Promise<unknown>;
}

const CLOSE_TIMEOUT_MS = 2000;

const jsonByObject = new WeakMap<object, string>();

function jsonOf(object: object): string {
  const json = jsonByObject.get(object) ?? JSON.stringify(object);
  jsonByObject.set(object, json);
  return json;
}

let nextKey = 0;

export class SupervisedHost implements PooledHost {
  readonly name: string;
  readonly actor: Actor<typeof hostMachine>;
  readonly #options: HostOptions;
  readonly #peers = new Map<number, SessionPeer>();
  readonly peers: ReadonlyMap<number, SessionPeer> = this.#peers;
  /** The link exists before its worker does, so a session can be sent to a host that is restarting. */
  #channel: { link: Link<HostApi>; hostEnd: MessagePort };

  constructor(options: HostOptions) {
    this.name = options.name;
    this.#options = options;
    this.#channel = this.#newChannel();
    const effects = {
      run: (report: (event: HostEvent) => void) => this.#run(report),
      ping: () => void this.#channel.link.call("ping").then(() => this.actor.send({ type: "heard" }), ignore),
      lose: (reason: string) => this.#lose(reason),
    };
    this.actor = createActor(hostMachine, { input: { effects, unresponsiveMs: options.unresponsiveMs } }).start();
  }

  get load(): number {
    return this.#peers.size;
  }

  open({ config, ...spec }: SessionSpec, peer: SessionPeer): Remote<SessionCommands> {
    if (this.actor.getSnapshot().status !== "active") throw shuttingDown();
    const key = nextKey++;
    this.#peers.set(key, peer);
    void peer.stopped.then(() => this.#peers.delete(key));
    this.#channel.link.cast("open", key, {
      ...spec,
      settings: jsonOf(config.settings),
      runtime: jsonOf(config.runtime),
    });
    return new Addressed(this.#channel.link, key);
  }

  survey(afresh: boolean): Promise<HostSurvey> {
    return this.#channel.link.call("survey", afresh);
  }

  /** Asks the host to close, and ends its worker at a deadline. */
  async close(): Promise<void> {
    const { link } = this.#channel;
    const deadline = setTimeout(() => link.close(shuttingDown()), CLOSE_TIMEOUT_MS);
    await link.call("close").catch(ignore);
    clearTimeout(deadline);
    this.actor.send({ type: "stop" });
    this.#channel.link.close(shuttingDown());
  }

  #newChannel(): { link: Link<HostApi>; hostEnd: MessagePort } {
    const { port1, port2: hostEnd } = new MessageChannel();
    const api: MainApi = { ...forwarderTo(this.#peers, shuttingDown), openStorePort: this.#options.openStorePort };
    return { link: new Link(port1, api), hostEnd };
  }

  #run(report: (event: HostEvent) => void): () => void {
    const controller = new AbortController();
    this.#options
      .run(this.#channel.hostEnd, controller.signal)
      .catch((error: unknown) => report({ type: "exited", reason: `died (${messageOf(error)})` }));
    return () => controller.abort();
  }

  #lose(reason: string): void {
    const error = new HeddleError("worker_lost", `The worker thread that hosted this session ${reason}.`);
    if (!this.#channel.link.closed && reason !== "was stopped") logError("Replacing a session host", error);
    this.#channel.link.close(error);
    this.#channel = this.#newChannel();
    for (const peer of [...this.#peers.values()])
      peer.onUpdates([{ type: "stopped", failure: { code: error.code, message: error.message } }]);
  }
}
