// What a worker of the store is started with, and what other threads may ask of it.
import type { MessagePort } from "node:worker_threads";
import type { Store } from "../src/store/store.ts";

export interface StoreWorkerData {
  home: string;
  owner: string;
  readonly: boolean;
  port: MessagePort;
}

export interface StoreWorkerApi {
  run(operation: keyof Store, args: unknown[]): Promise<unknown>;
  /** Serves one more thread, which then reaches the store without passing through the main thread. */
  accept(port: MessagePort): void;
}
