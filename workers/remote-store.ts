import type { MessagePort } from "node:worker_threads";
import { HeddleError } from "../src/protocol/errors.ts";
import type { Store } from "../src/store/store.ts";
import { Link } from "./link.ts";
import type { StoreWorkerApi } from "./store-protocol.ts";

export type StoreLink = Link<StoreWorkerApi>;

export function linkToStore(port: MessagePort): StoreLink {
  const link: StoreLink = new Link(port, {});
  port.once("close", () =>
    link.close(new HeddleError("store_failed", "The store's worker ended unexpectedly. Try again.")),
  );
  return link;
}

/** The store's interface over a function that runs an operation somewhere else. */
export const remoteStore = (run: StoreWorkerApi["run"]): Store =>
  new Proxy({} as Store, {
    // Without the exception for `then`, a promise would take the store for another promise.
    get: (_, operation: keyof Store | "then") =>
      operation === "then" ? undefined : (...args: unknown[]) => run(operation, args),
  });
