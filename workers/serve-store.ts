import { type MessagePort, workerData } from "node:worker_threads";
import type { Store } from "../src/store/store.ts";
import { Link } from "./link.ts";
import type { StoreWorkerApi, StoreWorkerData } from "./store-protocol.ts";

/** Makes this worker the store's writer, or its reader for long queries. */
export function serveStore(open: (data: StoreWorkerData) => Promise<Store>): void {
  const opening = open(workerData);
  // Each caller is told of a store that cannot be opened.
  opening.catch(() => {});

  const api: StoreWorkerApi = {
    run: async (operation, args) => Reflect.apply((await opening)[operation], undefined, args),
    accept: (another: MessagePort) => void new Link(another, api),
  };
  api.accept((workerData as StoreWorkerData).port);
}
