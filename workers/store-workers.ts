// The store as the main thread holds it: one writing worker, replaced at the next use if it dies, and a reading one
// that starts on demand so that a long query never holds up a commit.
import { MessageChannel, type MessagePort, Worker } from "node:worker_threads";
import { shuttingDown } from "../src/protocol/errors.ts";
import type { Store } from "../src/store/store.ts";
import { builtFile } from "../src/support/built-file.ts";
import { logError } from "../src/support/log.ts";
import { linkToStore, remoteStore, type StoreLink } from "./remote-store.ts";
import type { StoreWorkerData } from "./store-protocol.ts";

const LONG_READS: ReadonlySet<keyof Store> = new Set(["search", "entries"]);
const YOUNG_GENERATION_MB = 4;

export class StoreWorkers {
  readonly store: Store = remoteStore(async (operation, args) => {
    if (operation === "close") return this.#close();
    if (!LONG_READS.has(operation)) return this.#linkTo("writer").call("run", operation, args);
    // A read through the writer first makes sure that the file exists and that earlier writes are in it.
    await this.store.readProject("");
    return this.#linkTo("reader").call("run", operation, args);
  });
  readonly #home: string;
  readonly #owner: string;
  readonly #file: string;
  /** Null once closed. */
  #running: Map<"writer" | "reader", { worker: Worker; link: StoreLink }> | null = new Map();

  constructor(home: string, owner: string, file = builtFile("store-worker.cjs")) {
    this.#home = home;
    this.#owner = owner;
    this.#file = file;
    this.#linkTo("writer");
  }

  /** A direct port to the writer. */
  openPort(): MessagePort {
    const { port1, port2 } = new MessageChannel();
    this.#linkTo("writer").cast("accept", port1);
    return port2;
  }

  #linkTo(role: "writer" | "reader"): StoreLink {
    if (!this.#running) throw shuttingDown();
    const known = this.#running.get(role);
    if (known && !known.link.closed) return known.link;
    const { port1, port2: port } = new MessageChannel();
    const worker = new Worker(this.#file, {
      workerData: { home: this.#home, owner: this.#owner, readonly: role === "reader", port } satisfies StoreWorkerData,
      transferList: [port],
      execArgv: [],
      resourceLimits: { maxYoungGenerationSizeMb: YOUNG_GENERATION_MB },
    }).on("error", (error) => logError(`The store's ${role} failed`, error));
    const link = linkToStore(port1);
    this.#running.set(role, { worker, link });
    return link;
  }

  async #close(): Promise<void> {
    // The writer goes last: only the last connection to close folds the write-ahead log into the database.
    const running = [this.#running?.get("reader"), this.#running?.get("writer")].filter((one) => one !== undefined);
    this.#running = null;
    for (const { worker, link } of running) {
      await Promise.allSettled([link.call("run", "close", [])]);
      link.close(shuttingDown());
      await worker.terminate();
    }
  }
}
