// What the processes of a sandbox use, read from the sandbox's own /proc.
import { readdirSync, readFileSync, statfsSync } from "node:fs";
import { readTag } from "../../process/descendants.ts";
import type { SandboxLimits } from "../../process/messages.ts";

const MB = 1024 * 1024;

/** The pids are the sandbox's own. */
export interface Member {
  pid: number;
  group: number;
  threads: number;
}

/** Empty if the process has ended meanwhile. */
function readProc(root: string, pid: number, file: string): string {
  try {
    return readFileSync(`${root}/proc/${pid}/${file}`, "latin1");
  } catch {
    return "";
  }
}

const kilobytesOf = (text: string, field: string): number =>
  Number(new RegExp(`^${field}:\\s+(\\d+)`, "m").exec(text)?.[1] ?? 0);

/** Every living process but init. `root` is the sandbox's root folder, as this process reaches it. */
export function listMembers(root: string): Member[] {
  const pids = readdirSync(`${root}/proc`).map(Number);
  return pids.flatMap((pid) => {
    const stat = pid > 1 ? readProc(root, pid, "stat") : "";
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return stat ? [{ pid, group: Number(fields[2]), threads: Number(fields[17]) }] : [];
  });
}

export const tagOfMember = (root: string, { pid }: Member): number => readTag(readProc(root, pid, "limits"));

export interface Excess {
  /** Names the limit, for the model. */
  limit: string;
  /** The tag of the command that uses the most. */
  tag: number;
}

function heaviestTag(root: string, members: Member[], weightOf: (member: Member) => number): number {
  const byTag = Map.groupBy(members, (member) => tagOfMember(root, member));
  const weights = Array.from(byTag, ([tag, own]) => ({ tag, weight: sum(own, weightOf) }));
  return weights.sort((a, b) => b.weight - a.weight)[0]?.tag ?? Number.NaN;
}

const sum = (members: Member[], weightOf: (member: Member) => number): number =>
  members.reduce((total, member) => total + weightOf(member), 0);

/** Files in /dev and /dev/shm are held in memory. */
function sharedMemoryBytes(root: string): number {
  const { blocks, bfree, bsize } = statfsSync(`${root}/dev`);
  return (blocks - bfree) * bsize;
}

export function findExcess(root: string, { maxProcesses, maxMemoryMb }: SandboxLimits): Excess | null {
  const members = listMembers(root);
  const threadsOf = ({ threads }: Member): number => threads;
  if (sum(members, threadsOf) > maxProcesses) {
    const limit = `${maxProcesses} processes and threads (heddle.sandbox.max_processes)`;
    return { limit, tag: heaviestTag(root, members, threadsOf) };
  }
  const roomKb = (maxMemoryMb * MB - sharedMemoryBytes(root)) / 1024;
  const usedKb =
    (file: string, ...fields: string[]) =>
    ({ pid }: Member): number => {
      const text = readProc(root, pid, file);
      return fields.reduce((total, field) => total + kilobytesOf(text, field), 0);
    };
  const residentKb = usedKb("status", "RssAnon", "RssShmem", "VmSwap");
  // That counts a page once for each process that shares it. The exact figure is slow to read, so it only confirms.
  if (sum(members, residentKb) <= roomKb || sum(members, usedKb("smaps_rollup", "Pss", "SwapPss")) <= roomKb)
    return null;
  return {
    limit: `${maxMemoryMb} MB of memory (heddle.sandbox.max_memory_mb)`,
    tag: heaviestTag(root, members, residentKb),
  };
}
