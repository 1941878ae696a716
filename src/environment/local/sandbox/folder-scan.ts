// Finds the paths below a folder that a sandbox treats specially. It runs around every command, so it keeps each
// folder's listing, and reads one again only when that folder has changed.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { scheduler } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { entryAt } from "../files/paths.ts";

export interface ScanQuery {
  root: string;
  /** Equal keys mean equal questions. */
  key: string;
  maxDepth: number;
  /** A folder that is wanted is not entered. */
  wants(name: string, path: string): boolean;
  skips(name: string, path: string): boolean;
}

export interface Scan {
  found: string[];
  /** Folders of this user that cannot be listed. A command can unlock one, so anything may be in it. */
  locked: string[];
  /** False if there were too many folders. The nearest were read. */
  complete: boolean;
  startedAtMs: number;
}

interface Listing {
  stamp: string | null;
  folders: string[];
  found: string[];
}

export const MAX_SCANNED_FOLDERS = 100_000;
/** File times are coarse, so a folder that changed this recently could change again under the same stamp. */
const SETTLE_MS = 2000;
/** How long a scan holds its thread at a time. One that needs no more is never skipped. */
const SLICE_MS = 5;
/** A longer scan is reused for this many times as long as it took. */
const REUSE_FACTOR = 10;
const MAX_REUSE_MS = 3000;

function list(folder: string, query: ScanQuery, known: Listing | undefined): Listing | "locked" | null {
  const entry = entryAt(folder);
  if (!entry?.isDirectory()) return null;
  const stamp = `${entry.ino} ${entry.ctimeMs}`;
  if (known?.stamp === stamp) return known;
  const isOwn = entry.uid === process.geteuid?.();
  if (isOwn && (entry.mode & 0o500) !== 0o500) return "locked";
  const listing: Listing = { stamp: Date.now() - entry.ctimeMs > SETTLE_MS ? stamp : null, folders: [], found: [] };
  try {
    for (const child of readdirSync(folder, { withFileTypes: true })) {
      const path = join(folder, child.name);
      if (query.wants(child.name, path)) listing.found.push(path);
      else if (child.isDirectory() && !query.skips(child.name, path)) listing.folders.push(path);
    }
  } catch {
    return null; // It has just gone, or is another user's.
  }
  return listing;
}

class Scanner {
  listings = new Map<string, Listing>();
  #latest: Promise<Scan> | null = null;
  #reusableUntilMs = 0;

  scan(query: ScanQuery): Promise<Scan> {
    if (!this.#latest || performance.now() > this.#reusableUntilMs) this.#latest = this.#walk(query);
    return this.#latest;
  }

  async #walk(query: ScanQuery): Promise<Scan> {
    const scan: Scan = { found: [], locked: [], complete: true, startedAtMs: Date.now() };
    const listings = new Map<string, Listing>();
    const queue = [{ folder: query.root, depth: 0 }];
    let [sliceStartMs, slices] = [performance.now(), 0];
    this.#reusableUntilMs = Number.POSITIVE_INFINITY;
    for (const [index, { folder, depth }] of queue.entries()) {
      scan.complete = index < MAX_SCANNED_FOLDERS;
      if (!scan.complete) break;
      const listing = list(folder, query, this.listings.get(folder));
      if (listing === "locked") scan.locked.push(folder);
      if (listing === "locked" || !listing) continue;
      listings.set(folder, listing);
      for (const path of listing.found) scan.found.push(path);
      if (depth < query.maxDepth) for (const child of listing.folders) queue.push({ folder: child, depth: depth + 1 });
      // The count keeps a small scan that was merely descheduled from passing for a long one.
      if (index % 256 < 255 || performance.now() - sliceStartMs < SLICE_MS) continue;
      await scheduler.yield();
      [sliceStartMs, slices] = [performance.now(), slices + 1];
    }
    this.listings = listings;
    this.#reusableUntilMs = slices && performance.now() + Math.min(slices * SLICE_MS * REUSE_FACTOR, MAX_REUSE_MS);
    return scan;
  }
}

const scanners = new LRUCache<string, Scanner>({ maxSize: 3 * MAX_SCANNED_FOLDERS });

export async function scanFolder(query: ScanQuery): Promise<Scan> {
  const key = `${query.root}\0${query.key}`;
  const scanner = scanners.get(key) ?? new Scanner();
  if (!scanners.has(key)) scanners.set(key, scanner, { size: 100 });
  const scan = await scanner.scan(query);
  scanners.delete(key);
  scanners.set(key, scanner, { size: 100 + scanner.listings.size });
  return scan;
}
