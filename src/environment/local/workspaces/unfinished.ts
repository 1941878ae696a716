// A workspace is made before its thread is stored, and freed after the thread is closed or deleted. In between there is
// a note, named for the process, by which a later process can finish what a killed one began.
import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, extname, join } from "node:path";
import { claimLeftovers, temporaryPath } from "../files/leftovers.ts";
import { notesFolder } from "./manifest.ts";

export function noteUnfinished(home: string, id: string): void {
  mkdirSync(notesFolder(home), { recursive: true, mode: 0o700 });
  writeFileSync(temporaryPath(dirname(notesFolder(home)), `.${id}`), "");
}

export function noteFinished(home: string, id: string): void {
  const folder = notesFolder(home);
  for (const name of existsSync(folder) ? readdirSync(folder) : [])
    if (name.endsWith(`.${id}`)) rmSync(join(folder, name), { force: true });
}

/** The ids that dead processes have noted. They are this process's from now on. */
export const claimUnfinished = (home: string): string[] => [
  ...new Set(claimLeftovers(dirname(notesFolder(home))).map((path) => extname(path).slice(1))),
];
