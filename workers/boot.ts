// Starts the first workers. This file imports little, so that they can boot while the rest of the server loads.
import { randomUUID } from "node:crypto";
import type { Piscina } from "piscina";
import { hostThreads } from "./host-threads.ts";
import { StoreWorkers } from "./store-workers.ts";

/** Entry points to run in place of the built-in workers. */
export interface WorkerFiles {
  host?: string;
  store?: string;
}

export interface BootedWorkers {
  /** The name under which this process claims threads. */
  owner: string;
  stores: StoreWorkers;
  piscina: Piscina;
}

export function bootWorkers(home: string, files: WorkerFiles = {}): BootedWorkers {
  const owner = randomUUID();
  return { owner, piscina: hostThreads(files.host), stores: new StoreWorkers(home, owner, files.store) };
}
