// Starts the first workers. This file imports little, so that they can boot while the rest of the server loads.
import { randomUUID } from "node:crypto";
import { Piscina } from "piscina";
import { builtFile } from "../src/support/built-file.ts";
import { logError } from "../src/support/log.ts";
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

// The pool itself decides how many hosts there are.
const MAX_THREADS = 1024;
// With the default, V8 lets garbage take more memory than all the sessions do.
const YOUNG_GENERATION_MB = 8;

export function bootWorkers(home: string, files: WorkerFiles = {}): BootedWorkers {
  const owner = randomUUID();
  const stores = new StoreWorkers(home, owner, files.store);
  const piscina = new Piscina({
    filename: files.host ?? builtFile("session-host.cjs"),
    minThreads: 1,
    maxThreads: MAX_THREADS,
    // The default makes an idle worker block its event loop, and a host's one task is always idle.
    atomics: "disabled",
    recordTiming: false,
    execArgv: [],
    resourceLimits: { maxYoungGenerationSizeMb: YOUNG_GENERATION_MB },
  }).on("error", (error: unknown) => logError("A session host failed", error));
  return { owner, stores, piscina };
}
