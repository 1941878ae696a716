// Rations this thread's connections, so that many turns queue instead of running out of file descriptors.
import { readFileSync } from "node:fs";

/** Left to SQLite, clients, commands and MCP servers: this many descriptors, or a quarter of a high limit. */
const RESERVED_DESCRIPTORS = 512;

let share = 1;
let descriptorLimit: number | undefined;
let inUse = 0;
/** Waiters by tree. A Map keeps its order, so putting a served tree back sends it to the end of the round. */
const waiting = new Map<string, Set<() => void>>();

function readDescriptorLimit(): number {
  const limit =
    process.platform === "linux"
      ? /^Max open files +(\S+)/m.exec(readFileSync("/proc/self/limits", "latin1"))?.[1]
      : process.getBuiltinModule("node:child_process").execSync("ulimit -n", { encoding: "latin1" });
  return Number(limit) || Number.POSITIVE_INFINITY;
}

/** How many more connections this thread may open. */
export function spareSockets(): number {
  descriptorLimit ??= readDescriptorLimit();
  const forModels = Math.min(
    descriptorLimit * 0.75,
    Math.max(descriptorLimit - RESERVED_DESCRIPTORS, descriptorLimit / 4),
  );
  return Math.max(1, Math.floor(forModels * share)) - inUse;
}

/** Sets this thread's part of the process's connections. The parts of all threads should add up to 1 at most. */
export function setSocketShare(fraction: number): void {
  share = fraction;
  serveWaiters();
}

function serveWaiters(): void {
  for (const [tree, waiters] of waiting) {
    if (spareSockets() <= 0) return;
    const [grant] = waiters;
    waiting.delete(tree);
    if (!grant) continue;
    waiters.delete(grant);
    if (waiters.size > 0) waiting.set(tree, waiters);
    inUse++;
    grant();
  }
}

/** Takes the right to one connection; returns a promise only when it must wait. Pair it with `releaseSocket`. */
export function reserveSocket(tree: string, signal: AbortSignal): Promise<void> | undefined {
  signal.throwIfAborted();
  if (spareSockets() > 0) {
    inUse++;
    return undefined;
  }
  return new Promise((resolve, reject) => {
    const waiters = waiting.get(tree) ?? new Set();
    const grant = (): void => {
      signal.removeEventListener("abort", leave);
      resolve();
    };
    const leave = (): void => {
      waiters.delete(grant);
      if (waiters.size === 0) waiting.delete(tree);
      reject(signal.reason);
    };
    signal.addEventListener("abort", leave, { once: true });
    waiting.set(tree, waiters.add(grant));
  });
}

export function releaseSocket(): void {
  inUse--;
  serveWaiters();
}
