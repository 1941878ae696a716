// What the server knows of a workspace. Its files are in `<home>/worktrees/<id>`, and this record, which no agent can
// reach, is in `<home>/workspaces/<id>`. The id is that of the thread that it was made for.
import { existsSync, readFileSync } from "node:fs";
import { rename, writeFile } from "node:fs/promises";
import { join, relative } from "node:path";
import type { ThreadSettings } from "../../../protocol/settings.ts";
import { isWithin, realPathOf } from "../files/paths.ts";

/** The checkout's repository, or one of its submodules. */
export interface Repository {
  /** Relative to the top of the workspace; empty for the top itself. */
  folder: string;
  /** The user's git folder, which holds the objects and gets the branch. */
  gitDir: string;
  branch: string;
  /** The commit that the thread's own work began from. */
  base: string;
  /** The newest commit whose changes the parent has: `base`, until a merge. */
  merged: string;
  /** The newest commit that has come back. */
  tip: string;
  /** The files in which an update left conflict markers. */
  unresolved: string[];
}

/** A large ignored folder that is copied on write. */
export interface Layer {
  /** Where commands see it. On the host this is an empty folder. */
  path: string;
  /** Holds `upper`, which takes the changes, and the work folders of its mounts. */
  store: string;
  /** What shows through, nearest first. The last is the user's own folder. */
  lower: string[];
}

export interface Manifest {
  id: string;
  path: string;
  /** The top of the parent's checkout. */
  source: string;
  /** The top of the user's checkout, which is `source` unless that is a workspace too. */
  origin: string;
  /** Outer ones first. */
  repositories: [Repository, ...Repository[]];
  layers: Layer[];
  /** Whether its thread has a sandbox. Its own git then runs only in one. */
  confined: boolean;
  /** A root has no parent. It merges under the settings that it would have had without a workspace. */
  rootSettings?: ThreadSettings;
  /** Set until its set-up command has succeeded. Until then it holds no work. */
  settingUp?: boolean;
  closed?: true;
}

export const upperOf = ({ store }: Layer): string => join(store, "upper");

export const checkoutFolder = (home: string, id: string): string => join(realPathOf(home), "worktrees", id);
export const stateFolder = (home: string, id: string): string => join(realPathOf(home), "workspaces", id);
const manifestFile = (home: string, id: string): string => join(stateFolder(home, id), "manifest.json");

export function readManifest(home: string, id: string): Manifest | null {
  const file = manifestFile(home, id);
  return existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : null;
}

export async function writeManifest(home: string, manifest: Manifest): Promise<void> {
  const file = manifestFile(home, manifest.id);
  await writeFile(`${file}.new`, JSON.stringify(manifest), { flush: true });
  await rename(`${file}.new`, file);
}

/** The open workspace that a real path lies in. */
export function workspaceAround(home: string, path: string): Manifest | null {
  if (!path.includes("/worktrees/")) return null;
  const all = checkoutFolder(home, "");
  const [id] = isWithin(path, all) ? relative(all, path).split("/") : [];
  const manifest = id ? readManifest(home, id) : null;
  return manifest?.closed ? null : manifest;
}

/** Where a process notes the workspaces that it is making or freeing. See `unfinished.ts`. */
export const notesFolder = (home: string): string => join(home, "workspaces", "tmp");

/** Whether a workspace, open or closed, was made for this thread. Every turn asks, so it is one system call. */
export const hasWorkspace = (home: string, id: string): boolean => existsSync(join(home, "workspaces", id));
