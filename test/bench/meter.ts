// What a server costs, read from /proc and the disk, so that both servers are measured alike.
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import pLimit from "p-limit";

const TICK_MS = 10;

/** A process may end between the listing and the read. */
function orElse<Value>(read: () => Value, fallback: Value) {
  try {
    return read();
  } catch {
    return fallback;
  }
}

const textOf = (path: string) => orElse(() => readFileSync(path, "utf8"), "");
const namesIn = (path: string) => orElse(() => readdirSync(path), []);
const sum = (values: unknown[]) => values.reduce<number>((total, value) => total + (Number(value) || 0), 0);

const statOf = (pid: number) =>
  textOf(`/proc/${pid}/stat`)
    .replace(/^.*\) /s, "")
    .split(" ");

/** A process and its descendants. */
export function family(pid: number): number[] {
  const parents = namesIn("/proc").flatMap((name) => (/^\d+$/.test(name) ? [[+name, +statOf(+name)[1]!]] : []));
  const below = (top: number): number[] => [top, ...parents.flatMap(([id, up]) => (up === top ? below(id!) : []))];
  return below(pid);
}

/** User and system time of a family, living or reaped. */
export const cpuMs = (pid: number) => TICK_MS * sum(family(pid).flatMap((each) => statOf(each).slice(11, 15)));

/** Proportional set size of a family. */
export const memoryMb = (pid: number) =>
  sum(family(pid).map((each) => /^Pss:\s+(\d+)/m.exec(textOf(`/proc/${each}/smaps_rollup`))?.[1])) / 1024;

export const peakMb = (pid: number) => Number(/^VmHWM:\s+(\d+)/m.exec(textOf(`/proc/${pid}/status`))![1]) / 1024;

export const descriptors = (pid: number) => sum(family(pid).map((each) => namesIn(`/proc/${each}/fd`).length));

export const diskKb = (folder: string) =>
  Number.parseInt(execFileSync("du", ["-sk", "--apparent-size", folder], { encoding: "utf8" }), 10);

export async function elapsedMs(work: () => unknown) {
  const begin = performance.now();
  await work();
  return performance.now() - begin;
}

export const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1]!;

/** Runs `work` for each index below `count`, at most `width` at a time. */
export const inParallel = <Result>(count: number, width: number, work: (index: number) => Promise<Result>) =>
  pLimit(width).map(Array(count).keys(), work);

export const medianMs = async (count: number, work: (index: number) => unknown) =>
  median(await inParallel(count, 1, (index) => elapsedMs(() => work(index))));

export const msEach = async (count: number, width: number, work: (index: number) => Promise<unknown>) =>
  (await elapsedMs(() => inParallel(count, width, work))) / count;

/** Text that does not compress away. */
export const prose = (bytes: number) =>
  randomBytes(bytes / 2)
    .toString("hex")
    .replace(/(.{7})./g, "$1 ");
