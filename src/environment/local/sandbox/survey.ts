// What a thread's workspace holds that its sandbox must know of: repositories, files that a glob names, and secrets.
import { closeSync, constants, openSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import picomatch from "picomatch";
import { HeddleError } from "../../../protocol/errors.ts";
import type { PathRule } from "../../../protocol/sandbox-rules.ts";
import type { Secret } from "../../environment.ts";
import { entryAt, isWithin } from "../files/paths.ts";
import { inPinnedFolder, NO_SYMLINKS } from "../files/safe-files.ts";
import { isDotenvName, readSecrets } from "./dotenv.ts";
import { MAX_SCANNED_FOLDERS, type Scan, scanFolder } from "./folder-scan.ts";
import { hostPaths } from "./host-paths.ts";
import { PROTECTED_NAMES, type Rule } from "./policy.ts";

export interface Findings {
  /** Each `.git`, `.codex` and `.agents` but those in `ownRepositories`. */
  metadata: string[];
  /** The `.git` folders that the thread's tree has made. */
  ownRepositories: string[];
  /** What globs have matched, and the folders that could not be searched. */
  rules: Rule[];
}

export const NO_FINDINGS: Findings = { metadata: [], ownRepositories: [], rules: [] };

/** These are large, as the hidden folders of a home are, and what is in them can be installed again. */
const SKIPPED = new Set(["node_modules", ".venv", "__pycache__", ".cache"]);
const KERNELS = ["/dev", "/proc", "/sys"];
/** A repository that appears later than this in a command's life is more likely the user's. */
const MAX_MAKING_MS = 10 * 60_000;
/** A file's time can lag the clock by a tick. */
const CLOCK_TICK_MS = 20;
const MAX_SECRETS = 1000;

export function globMatcher({ path: base, glob = "" }: PathRule): (path: string) => boolean {
  const matches = picomatch(glob, { dot: true });
  return (path) => isWithin(path, base) && matches(relative(base, path));
}

const scanWorkspace = (root: string): Promise<Scan> =>
  scanFolder({
    root,
    key: "",
    maxDepth: Number.POSITIVE_INFINITY,
    wants: (name) => PROTECTED_NAMES.includes(name) || isDotenvName(name),
    skips: (name, path) =>
      SKIPPED.has(name) || KERNELS.includes(path) || (name.startsWith(".") && dirname(path) === hostPaths().userHome),
  });

async function matchGlob(rule: PathRule): Promise<Rule[]> {
  const { path: root, glob = "", access } = rule;
  const maxDepth = Math.min(rule.maxDepth ?? Infinity, glob.includes("**") ? Infinity : glob.split("/").length - 1);
  const matches = globMatcher(rule);
  const key = `${maxDepth} ${glob}`;
  const scan = await scanFolder({ root, key, maxDepth, wants: (_, path) => matches(path), skips: () => false });
  if (scan.complete) return [...scan.found, ...scan.locked].map((path) => ({ path, access }));
  const remedy = "Narrow the pattern, or set glob_scan_max_depth in the profile's filesystem table.";
  throw new HeddleError(
    "limit_reached",
    `The sandbox cannot search over ${MAX_SCANNED_FOLDERS} folders for ${join(root, glob)}. ${remedy}`,
  );
}

export class Survey {
  /** The name of the file that says, within a `.git`, that this tree made it. It outlasts a restart. */
  readonly #ownerFile: string;
  /** All that was ever found, so that no command can hide one from a later scan. */
  readonly #metadata = new Set<string>();
  /** By value. They stay secret when their file is renamed or removed. */
  readonly #secrets = new Map<string, Secret>();
  readonly #dotenvStamps = new Map<string, string>();
  /** When the commands ran that no scan has followed yet. */
  #commands: { fromMs: number; toMs: number }[] = [];

  constructor(treeId: string) {
    this.#ownerFile = `heddle-made-by-${treeId}`;
  }

  get secrets(): Secret[] {
    return [...this.#secrets.values()];
  }

  /** Notes that a command which can write has started. Call the result when it ends. */
  commandStarted(): () => void {
    const span = { fromMs: Date.now() - CLOCK_TICK_MS, toMs: Date.now() + MAX_MAKING_MS };
    this.#commands.push(span);
    return () => {
      span.toMs = Math.min(span.toMs, Date.now());
    };
  }

  /** The roots and the rules' paths are real. */
  async take(roots: readonly string[], globs: readonly PathRule[]): Promise<Findings> {
    // A root in a hidden or skipped folder of another is not reached from there.
    const isReached = (root: string, from: string): boolean =>
      root !== from && isWithin(root, from) && !/(^|\/)(\.|node_modules)/.test(relative(from, root));
    const outermost = roots.filter((root) => !roots.some((other) => isReached(root, other)));
    const scans = await Promise.all([...new Set(outermost)].map(scanWorkspace));
    for (const path of scans.flatMap(({ found }) => found)) {
      if (PROTECTED_NAMES.includes(basename(path))) this.#noteMetadata(path);
      else this.#noteDotenv(path);
    }
    const scannedAtMs = Math.min(...scans.map(({ startedAtMs }) => startedAtMs));
    this.#commands = this.#commands.filter(({ toMs }) => toMs > scannedAtMs);
    for (const path of this.#metadata) if (!entryAt(path) && entryAt(join(path, ".."))) this.#metadata.delete(path);

    const { own = [], others = [] } = Object.groupBy(this.#metadata, (path) =>
      entryAt(path)?.isDirectory() && basename(path) === ".git" && entryAt(join(path, this.#ownerFile))
        ? "own"
        : "others",
    );
    const locked = scans.flatMap((scan) => scan.locked).map((path): Rule => ({ path, access: "read" }));
    const matched = (await Promise.all(globs.map(matchGlob))).flat();
    return { metadata: others, ownRepositories: own, rules: [...locked, ...matched] };
  }

  #noteMetadata(path: string): void {
    if (this.#metadata.has(path)) return;
    this.#metadata.add(path);
    const entry = basename(path) === ".git" ? entryAt(path) : undefined;
    const bornAtMs = entry?.isDirectory() ? Math.floor(entry.birthtimeMs) : 0;
    if (!this.#commands.some(({ fromMs, toMs }) => fromMs <= bornAtMs && bornAtMs <= toMs)) return;
    try {
      const flags = constants.O_CREAT | constants.O_EXCL | NO_SYMLINKS;
      closeSync(inPinnedFolder(join(path, this.#ownerFile), (name) => openSync(name, flags, 0o644)));
    } catch {
      // A sibling was first, or the folder has gone. Without the file it stays protected.
    }
  }

  #noteDotenv(path: string): void {
    const entry = entryAt(path);
    const stamp = `${entry?.ino} ${entry?.ctimeMs} ${entry?.size}`;
    if (entry?.isFile() && this.#dotenvStamps.get(path) === stamp) return;
    this.#dotenvStamps.set(path, stamp);
    for (const secret of readSecrets(path))
      if (this.#secrets.size < MAX_SECRETS) this.#secrets.set(secret.value, secret);
  }
}
