import { lstatSync, readlinkSync, realpathSync, type Stats, statSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { invalidRequest } from "../../../protocol/errors.ts";

const MAX_SYMLINKS = 40;

export const isWithin = (path: string, folder: string): boolean =>
  path.startsWith(folder) && (path.length === folder.length || path[folder.length] === "/" || folder === "/");

/** From the path itself up to the root. */
export function lineageOf(path: string): string[] {
  const lineage = [path];
  for (let folder = path; folder !== "/"; lineage.push(folder)) folder = dirname(folder);
  return lineage;
}

/** Undefined if nothing is there that this user can reach. */
export function entryAt(path: string): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

/** `blocked` means that a folder on the way cannot be searched, so the path may well exist. */
export function presenceOf(path: string): "present" | "absent" | "blocked" {
  try {
    return statSync(path, { throwIfNoEntry: false }) ? "present" : "absent";
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EACCES" ? "blocked" : "absent";
  }
}

/**
 * Where an absolute path leads with every symlink followed, even if its end does not exist. `hostPath` says where the
 * host keeps each step, for a view of the disk that is not the host's.
 */
export function realPathOf(path: string, hostPath?: (path: string) => string, followed = 0): string {
  if (path === "/") return path;
  if (!hostPath && entryAt(path)?.isSymbolicLink() === false) return realpathSync.native(path);
  const step = join(realPathOf(dirname(path), hostPath, followed), basename(path));
  const stored = hostPath?.(step) ?? step;
  if (!entryAt(stored)?.isSymbolicLink()) return step;
  if (followed >= MAX_SYMLINKS) throw invalidRequest(`${path} is a loop of symbolic links.`);
  return realPathOf(resolve(dirname(step), readlinkSync(stored)), hostPath, followed + 1);
}

/** The real location of each symlink on the way to a path that `realPathOf` accepts. */
export function symlinksOn(path: string): string[] {
  const link = lineageOf(path).findLast((step) => entryAt(step)?.isSymbolicLink());
  if (!link) return [];
  return [link, ...symlinksOn(resolve(dirname(link), readlinkSync(link), relative(link, path)))];
}
