// File access for paths that the policy has passed. A command running meanwhile could swap a folder on the way for a
// symlink, so each operation goes through a descriptor of the folder, checked to be the one that was meant.
import { closeSync, constants, fstatSync, openSync, readlinkSync, readSync, type Stats } from "node:fs";
import { basename, dirname } from "node:path";
import { HeddleError, invalidRequest } from "../../../protocol/errors.ts";
import type { FileContent } from "../../environment.ts";
import { entryAt } from "./paths.ts";

const IS_LINUX = process.platform === "linux";
const O_PATH = 0o10000000;
const DARWIN_O_NOFOLLOW_ANY = 0x20000000;

export const NO_SYMLINKS = IS_LINUX ? constants.O_NOFOLLOW : DARWIN_O_NOFOLLOW_ANY;

/** Gives `use` a name for the real path `path` that stays in its folder. `use` must not follow a final symlink. */
export function inPinnedFolder<Result>(path: string, use: (pinnedPath: string) => Result): Result {
  const folder = dirname(path);
  const fd = openSync(folder, constants.O_DIRECTORY | (IS_LINUX ? O_PATH : NO_SYMLINKS));
  const pinned = IS_LINUX ? `/proc/self/fd/${fd}` : folder;
  try {
    if (IS_LINUX && readlinkSync(pinned) !== folder) throw invalidRequest(`${folder} was replaced while in use.`);
    return use(`${pinned}/${basename(path)}`);
  } catch (error) {
    if (error instanceof Error) error.message = error.message.replaceAll(`${pinned}/`, `${folder}/`);
    throw error;
  } finally {
    closeSync(fd);
  }
}

/** Reads as much of a regular file as `lengthOf` says. It refuses a folder, a device or a FIFO without waiting on it. */
function readRegularFile(path: string, lengthOf: (size: number) => number): { bytes: Buffer; stats: Stats } {
  const fd = inPinnedFolder(path, (name) => openSync(name, constants.O_RDONLY | constants.O_NONBLOCK | NO_SYMLINKS));
  try {
    const stats = fstatSync(fd);
    if (!stats.isFile()) throw invalidRequest(`${path} is not a regular file.`);
    // Reading no more than the stated size leaves the files of /proc, the server's environment among them, empty.
    const bytes = Buffer.alloc(lengthOf(stats.size));
    let filled = 0;
    for (let count = 1; count > 0 && filled < bytes.length; filled += count) {
      count = readSync(fd, bytes, filled, bytes.length - filled, filled);
    }
    return { bytes: bytes.subarray(0, filled), stats };
  } finally {
    closeSync(fd);
  }
}

/** The start of the regular file at a real path. */
export const readStart = (path: string, maxBytes: number): Buffer =>
  readRegularFile(path, (size) => Math.min(size, maxBytes)).bytes;

/** The whole file or the symlink at a real path; null if nothing is there. */
export function readEntry(path: string, maxBytes: number): FileContent | null {
  const entry = entryAt(path);
  if (!entry) return null;
  if (entry.isSymbolicLink()) {
    return { bytes: inPinnedFolder(path, (name) => readlinkSync(name, "buffer")), stats: null, isSymlink: true };
  }
  const { bytes, stats } = readRegularFile(path, (size) => {
    if (size <= maxBytes) return size;
    throw new HeddleError("limit_reached", `${path} has ${size} bytes, over the limit of ${maxBytes}.`);
  });
  return { bytes, stats: { mode: stats.mode & 0o7777, uid: stats.uid, gid: stats.gid } };
}
