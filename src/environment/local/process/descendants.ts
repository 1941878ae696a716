// Finds and kills everything that a process started, however it has detached itself.
//
// A daemon leaves its process group and its parent, and may wipe its environment, but it keeps its resource limits.
// Linux ignores the limit on resident memory and shows it in /proc, so a huge value there serves as a tag that every
// descendant inherits. Other systems have only the process group and the chain of parents to go by.
import { execFileSync } from "node:child_process";
import { randomInt } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";

const IDS_PER_FAMILY = 2 ** 24;
const MAX_SWEEPS = 50;

/** Tells the processes of one launcher from those of every other. */
export const newFamily = (): number => randomInt(2 ** 20, 2 ** 28);

export const tagOf = (family: number, id: number): number => family * IDS_PER_FAMILY + (id % IDS_PER_FAMILY);

export const inFamily =
  (family: number) =>
  (tag: number): boolean =>
    Math.floor(tag / IDS_PER_FAMILY) === family;

/** The command line that runs `argv` under the same pid, with a tag. */
export const tagged = (tag: number, argv: string[]): string[] =>
  process.platform === "linux" ? ["/bin/sh", "-c", `ulimit -S -m ${tag} 2>/dev/null; exec "$@"`, "sh", ...argv] : argv;

/** The tag in the text of a process's `limits` file; NaN if it has none. */
export const readTag = (limits: string): number => Number(/^Max resident set +(\d+)/m.exec(limits)?.[1]) / 1024;

export function signalProcess(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {
    // It is gone already, or has become another user's.
  }
}

interface ProcessEntry {
  pid: number;
  parent: number;
  group: number;
  tag: number;
}

function readProcEntry(pid: string): ProcessEntry[] {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    const [state, parent, group] = stat.slice(stat.lastIndexOf(")") + 2).split(" ", 3);
    if (state === "Z") return [];
    const tag = readTag(readFileSync(`/proc/${pid}/limits`, "utf8"));
    return [{ pid: Number(pid), parent: Number(parent), group: Number(group), tag }];
  } catch {
    return []; // It ended while being read.
  }
}

function listProcesses(): ProcessEntry[] {
  if (process.platform === "linux") {
    return readdirSync("/proc").flatMap((name) => (/^\d/.test(name) ? readProcEntry(name) : []));
  }
  const table = execFileSync("/bin/ps", ["-axo", "pid=,ppid=,pgid="], { encoding: "utf8" });
  return Array.from(table.matchAll(/(\d+) +(\d+) +(\d+)/g), ([, pid, parent, group]) => ({
    pid: Number(pid),
    parent: Number(parent),
    group: Number(group),
    tag: Number.NaN,
  }));
}

/** Kills the members of `groups`, the processes whose tag matches, and all their descendants. */
export function killDescendants(groups: ReadonlySet<number>, matches: (tag: number) => boolean): void {
  const killed = new Set<number>();
  // A process can fork between a listing and its death, so sweep until a listing shows nothing new.
  for (let sweep = 0; sweep < MAX_SWEEPS; sweep++) {
    const processes = listProcesses();
    const children = new Map<number, number[]>(processes.map(({ parent }) => [parent, []]));
    for (const { pid, parent } of processes) children.get(parent)?.push(pid);

    const doomed = new Set(
      processes.filter(({ group, tag }) => groups.has(group) || matches(tag)).map(({ pid }) => pid),
    );
    for (const pid of doomed) for (const child of children.get(pid) ?? []) doomed.add(child);

    const fresh = [...doomed].filter((pid) => !killed.has(pid));
    if (fresh.length === 0) return;
    for (const pid of fresh) {
      signalProcess(pid, "SIGKILL");
      killed.add(pid);
    }
  }
}
