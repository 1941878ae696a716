// Runs work whose cost a user, a model or a server controls, so that it cannot stall the other sessions of its thread.
import { createContext, Script } from "node:vm";
import pLimit from "p-limit";
import type { Piscina } from "piscina";
import { HeddleError } from "../protocol/errors.ts";
import { builtFile } from "./built-file.ts";
import { logError } from "./log.ts";

export interface Limits {
  /** Names the work in the error for a timeout, such as "Checking the answer". */
  what: string;
  /** Counted from when the work gets a worker. */
  timeoutMs: number;
  signal?: AbortSignal;
}

/** How long work may hold the calling thread before it is moved to a worker. */
const INLINE_MS = 25;
const MAX_WORKERS = 2;
const IDLE_WORKER_MS = 10_000;

const admit = pLimit(MAX_WORKERS);
let pool: Promise<Piscina> | undefined;
let inline: { script: Script; context: { work?: () => unknown } } | undefined;

async function startPool(): Promise<Piscina> {
  const { Piscina } = await import("piscina");
  return new Piscina({
    filename: builtFile("killable-worker.cjs"),
    minThreads: 0,
    maxThreads: MAX_WORKERS,
    idleTimeout: IDLE_WORKER_MS,
    recordTiming: false,
    execArgv: [],
  }).on("error", (error: unknown) => logError("A worker for killable tasks failed", error));
}

/**
 * Runs the task that `workers/killable-worker.ts` lists under `name`, in a worker that is killed at the timeout (which
 * rejects with `limit_reached`) or when the signal aborts. Input and output are cloned. An error keeps only its
 * message and stack, so a task returns the failures that it expects.
 */
export function runKillable<Task extends (input: never) => unknown>(
  name: string,
  input: Parameters<Task>[0],
  { what, timeoutMs, signal }: Limits,
): Promise<Awaited<ReturnType<Task>>> {
  return admit(async () => {
    pool ??= startPool();
    const workers = await pool;
    const timeout = AbortSignal.timeout(timeoutMs);
    try {
      return await workers.run({ name, input }, { signal: AbortSignal.any(signal ? [signal, timeout] : [timeout]) });
    } catch (error) {
      signal?.throwIfAborted();
      if (!timeout.aborted) throw error;
      throw new HeddleError("limit_reached", `${what} took more than ${timeoutMs / 1000} s`);
    }
  });
}

/**
 * As `runKillable`, for a synchronous task that is nearly always quick: it is tried on this thread first, which spares
 * starting a worker. That try can be cut at any statement, with no `finally`, so the task must leave no state half changed.
 */
export async function runBounded<Input, Output>(
  name: string,
  task: (input: Input) => Output,
  input: Input,
  limits: Limits,
): Promise<Output> {
  inline ??= { script: new Script("work()"), context: createContext() };
  const { script, context } = inline;
  context.work = () => task(input);
  try {
    return script.runInContext(context, { timeout: INLINE_MS });
  } catch (error) {
    if ((error as NodeJS.ErrnoException | null)?.code !== "ERR_SCRIPT_EXECUTION_TIMEOUT") throw error;
  } finally {
    context.work = undefined;
  }
  return runKillable<typeof task>(name, input, limits);
}
