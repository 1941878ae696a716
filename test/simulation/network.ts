// Every message between simulated threads waits here until the seed picks it.
import { EventEmitter } from "node:events";
import { syncBuiltinESMExports } from "node:module";
import workerThreads from "node:worker_threads";
import type { Random } from "./random.ts";

/** One direction of a port. Its messages keep their order; those of different lanes have none. */
type Lane = (() => void)[];

/** A `MessagePort` whose messages cross the network. What a closed end has already sent still arrives. */
export class Port extends EventEmitter {
  other!: Port;
  /** The ports that have been transferred to this end. */
  readonly #received: Port[] = [];
  readonly #network: Network;
  readonly #lane: Lane = [];
  #early: unknown[] = [];
  #closed = false;

  constructor(network: Network) {
    super();
    this.#network = network;
    this.on("newListener", (event) => {
      if (event !== "message") return;
      queueMicrotask(() => {
        for (const message of this.#early.splice(0)) this.emit("message", message);
      });
    });
  }

  postMessage(message: unknown, transferred: Port[] = []) {
    if (this.#closed) return;
    const copy = transferred.length ? cloneAroundPorts(message) : structuredClone(message);
    this.#network.send(this.#lane, () => this.other.#receive(copy, transferred));
  }

  close() {
    this.#closed = true;
  }

  /** Closes this end and all that it was sent, as the death of its thread would. */
  kill() {
    this.close();
    for (const port of this.#received) port.kill();
  }

  #receive(message: unknown, transferred: Port[]) {
    this.#received.push(...transferred);
    if (this.#closed) return;
    if (this.listenerCount("message") === 0) this.#early.push(message);
    else this.emit("message", message);
  }
}

function cloneAroundPorts(value: any): any {
  if (value instanceof Port || typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(cloneAroundPorts);
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, cloneAroundPorts(field)]));
}

export class Network {
  lanes = new Set<Lane>();

  /** From now on, the server's own `new MessageChannel()` leads over this network. */
  install() {
    const channel = () => this.channel();
    function MessageChannel() {
      return channel();
    }
    Object.assign(workerThreads, { MessageChannel, MessagePort: Port });
    syncBuiltinESMExports();
  }

  channel() {
    const [port1, port2] = [new Port(this), new Port(this)];
    [port1.other, port2.other] = [port2, port1];
    return { port1, port2 };
  }

  send(lane: Lane, deliver: () => void) {
    lane.push(deliver);
    this.lanes.add(lane);
  }

  /** Resolves when the seed picks it. */
  delay(lane: Lane = []) {
    return new Promise<void>((resolve) => this.send(lane, resolve));
  }

  /** Returns false when nothing is in flight. */
  deliverOne(random: Random) {
    const lane = random.pick([...this.lanes]);
    if (!lane) return false;
    if (lane.length <= 1) this.lanes.delete(lane);
    lane.shift()?.();
    return true;
  }
}

const isReadingFiles = () => process.getActiveResourcesInfo().some((kind) => /^(FSReq|CloseReq)/.test(kind));

/** Lets all that a delivery set off run until it waits on the network again. */
export async function settle() {
  for (let quietTurns = 0; quietTurns < 4; quietTurns = isReadingFiles() ? 0 : quietTurns + 1)
    await new Promise(setImmediate);
}
