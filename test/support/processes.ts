import { readdirSync, readFileSync, readlinkSync } from "node:fs";

/** The command lines of the processes that work in a folder. */
export const processesIn = (folder: string): string[] =>
  readdirSync("/proc").flatMap((pid) => {
    try {
      return readlinkSync(`/proc/${pid}/cwd`) === folder
        ? [readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ")]
        : [];
    } catch {
      return [];
    }
  });
