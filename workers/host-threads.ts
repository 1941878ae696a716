// The threads on which session hosts run.
import { Piscina } from "piscina";
import { newPaceMemory } from "../src/model/shared-pace.ts";
import { builtFile } from "../src/support/built-file.ts";
import { logError } from "../src/support/log.ts";

// The pool itself decides how many hosts there are.
const MAX_THREADS = 1024;
// With the default, V8 lets garbage take more memory than all the sessions do.
const YOUNG_GENERATION_MB = 8;

const startedEarly: Piscina[] = [];

const startThreads = (filename = builtFile("session-host.cjs")): Piscina =>
  new Piscina({
    filename,
    workerData: { paceMemory: newPaceMemory() },
    minThreads: 1,
    maxThreads: MAX_THREADS,
    // The default makes an idle worker block its event loop, and a host's one task is always idle.
    atomics: "disabled",
    recordTiming: false,
    execArgv: [],
    resourceLimits: { maxYoungGenerationSizeMb: YOUNG_GENERATION_MB },
  }).on("error", (error: unknown) => logError("A session host failed", error));

/** Starts the first host's thread for a server that is about to be opened. */
export const startHostEarly = (): void => void startedEarly.push(startThreads());

/** `filename` is an entry point to run in place of the built-in host. */
export const hostThreads = (filename?: string): Piscina => (!filename && startedEarly.pop()) || startThreads(filename);
