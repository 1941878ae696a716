// The one answer to what a thread may read and write. The OS sandboxes and the file tools all follow it.
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { invalidRequest } from "../../../protocol/errors.ts";
import type { ThreadSettings } from "../../../protocol/settings.ts";
import type { Worktree } from "../../../protocol/thread.ts";
import { entryAt, isWithin, lineageOf, presenceOf, realPathOf, symlinksOn } from "../files/paths.ts";
import { readStart } from "../files/safe-files.ts";

export type Access = "hidden" | "read" | "write";

/** Holds for a real path and all below it, unless a deeper rule says otherwise. */
export interface Rule {
  path: string;
  access: Access;
}

/** Relative to the user's home folder. */
const CREDENTIALS = [
  ".aws",
  ".azure",
  ".cargo/credentials",
  ".cargo/credentials.toml",
  ".claude",
  ".claude.json",
  ".codex",
  ".config/gcloud",
  ".config/gh",
  ".config/git/credentials",
  ".docker",
  ".git-credentials",
  ".gnupg",
  ".heddle",
  ".kube",
  ".local/share/keyrings",
  ".netrc",
  ".npmrc",
  ".password-store",
  ".pgpass",
  ".pypirc",
  ".ssh",
  ".terraform.d/credentials.tfrc.json",
  ".vault-token",
  "Library/Keychains",
];

/** What is written in these would later run outside the sandbox. */
const PROTECTED_NAMES = [".git", ".codex"];
const MAX_POINTER_BYTES = 8192;

export interface PolicyInputs {
  home: string;
  settings: Pick<ThreadSettings, "sandbox" | "cwd" | "workspaceRoots" | "environments">;
  worktree?: Worktree | null;
  /** Resolves a root of the workspace, and may refuse it. */
  resolveRoot?: (path: string) => string;
}

/** Where a thread's commands run. A client can give its environment a folder other than the thread's `cwd`. */
export const workingFolderOf = ({ cwd, environments }: PolicyInputs["settings"]): string => environments[0]?.cwd ?? cwd;

export const isConfined = ({ sandbox }: Pick<ThreadSettings, "sandbox">): boolean =>
  sandbox.type === "readOnly" || sandbox.type === "workspaceWrite";

export function temporaryFolders(): { slashTmp: string; tmpdir: string | null } {
  const { TMPDIR } = process.env;
  return { slashTmp: realPathOf("/tmp"), tmpdir: TMPDIR && isAbsolute(TMPDIR) ? realPathOf(TMPDIR) : null };
}

function secretPlaces(): string[] {
  const userHome = realPathOf(resolve(homedir()));
  const places = CREDENTIALS.map((name) => join(userHome, name));
  if (process.env.CODEX_HOME) places.push(resolve(process.env.CODEX_HOME));
  return places.map((path) => (entryAt(path) ? realPathOf(path) : path));
}

/** Where a file such as `.git` or `commondir` points. A command may have planted it, so it can be anything. */
function followPointer(file: string, prefix: string): string[] {
  try {
    if (!entryAt(file)?.isFile()) return [];
    const text = readStart(file, MAX_POINTER_BYTES).toString().trim();
    return text.startsWith(prefix) ? [realPathOf(resolve(dirname(file), text.slice(prefix.length)))] : [];
  } catch {
    return [];
  }
}

/** A symlink that a command could have made must not bring a new place into the workspace. */
function refusePlantedRoots(named: string[], real: string[], temporary: string[]): void {
  const direct = [...temporary, ...real.filter((root, index) => root === named[index])];
  named.forEach((root, index) => {
    const target = real[index] ?? root;
    if (direct.some((folder) => isWithin(target, folder))) return;
    const writable = [...temporary, ...real.filter((other) => other !== target)];
    const link = symlinksOn(root).find((path) => writable.some((folder) => isWithin(path, folder)));
    if (!link) return;
    throw invalidRequest(
      `The workspace folder ${root} leads to ${target} through ${link}, a symlink that commands can change. ` +
        "Name the real folder instead.",
    );
  });
}

/** A snapshot: build one for each call. Its methods take real paths (see `realPathOf`). */
export class Policy {
  /** False when the thread has full access, or the client provides the sandbox. */
  readonly confined: boolean;
  readonly network: boolean;
  readonly #rules = new Map<string, Access>();

  constructor({ home, settings, worktree, resolveRoot = realPathOf }: PolicyInputs) {
    const { sandbox } = settings;
    this.confined = isConfined(settings);
    this.network = sandbox.type === "dangerFullAccess" || [true, "enabled"].includes(sandbox.networkAccess);
    this.#rules.set("/", this.confined ? "read" : "write");
    if (!this.confined) return;

    const writes = sandbox.type === "workspaceWrite" ? sandbox : null;
    const named = [
      ...new Set([workingFolderOf(settings), ...settings.workspaceRoots, ...(writes?.writableRoots ?? [])]),
    ];
    const roots = named.map((root) => resolveRoot(root));
    const { slashTmp, tmpdir } = temporaryFolders();
    const temporary = writes
      ? [...(writes.excludeSlashTmp ? [] : [slashTmp]), ...(writes.excludeTmpdirEnvVar || !tmpdir ? [] : [tmpdir])]
      : [];
    if (writes) refusePlantedRoots(named, roots, temporary);
    for (const folder of temporary) this.#rules.set(folder, "write");
    for (const root of roots) this.#rules.set(root, writes ? "write" : "read");

    const realHome = realPathOf(home);
    for (const path of [realHome, ...secretPlaces()]) this.#rules.set(path, "hidden");
    this.#rules.set(join(realHome, "skills"), "read");

    if (worktree) this.protect(realPathOf(worktree.repository));
    for (const folder of new Set(roots.flatMap(lineageOf))) this.#protectMetadata(folder);
  }

  canRead(path: string): boolean {
    return this.accessTo(path) !== "hidden";
  }

  /** Stricter than the mounts can be: it finds a `.git` or `.codex` at any depth. */
  canWrite(path: string): boolean {
    if (!this.confined) return true;
    for (const step of lineageOf(path)) {
      const access = this.#rules.get(step);
      if (access) return access === "write";
      if (PROTECTED_NAMES.includes(basename(step).toLowerCase()) && presenceOf(step) !== "absent") return false;
    }
    return false;
  }

  accessTo(path: string): Access {
    let step = path;
    while (!this.#rules.has(step)) step = dirname(step);
    return this.#rules.get(step) ?? "hidden";
  }

  /** Makes a writable path read-only. It never reveals a hidden one. */
  protect(path: string): void {
    if (this.accessTo(path) === "write") this.#rules.set(path, "read");
  }

  /** The rules that change something, each after those above it. The first is for "/". */
  get rules(): Rule[] {
    return [...this.#rules]
      .filter(([path, access]) => path === "/" || access !== this.accessTo(dirname(path)))
      .map(([path, access]) => ({ path, access }))
      .sort((a, b) => a.path.length - b.path.length);
  }

  /** The writable folders above a rule. Renaming one would carry what the rule guards out from under it. */
  anchorsOf(rules: readonly Rule[]): string[] {
    const ruled = new Set(rules.map(({ path }) => path));
    const above = new Set(rules.flatMap(({ path }) => lineageOf(path)));
    return [...above].filter((folder) => !ruled.has(folder) && this.accessTo(folder) === "write");
  }

  #protectMetadata(folder: string): void {
    if (this.accessTo(folder) !== "write") return;
    for (const name of PROTECTED_NAMES) {
      if (presenceOf(join(folder, name)) === "absent") continue;
      const path = realPathOf(join(folder, name));
      const gitDirs = followPointer(path, "gitdir: ");
      const commonDirs = gitDirs.flatMap((gitDir) => followPointer(join(gitDir, "commondir"), ""));
      for (const guarded of [path, ...commonDirs, ...gitDirs]) this.protect(guarded);
    }
  }
}

/** What the narrowest thread at `cwd` may do. */
export const readOnlyPolicy = (home: string, cwd: string): Policy =>
  new Policy({
    home,
    settings: { sandbox: { type: "readOnly", networkAccess: false }, cwd, workspaceRoots: [], environments: [] },
  });
