// Gives a new workspace its parent's ignored files: dependencies, build output and local settings.
import { constants, type Dirent } from "node:fs";
import { cp, mkdir, readdir } from "node:fs/promises";
import { dirname, isAbsolute, join, relative } from "node:path";
import type { PathRule } from "../../../protocol/sandbox-rules.ts";
import { entryAt, isWithin, lineageOf, realPathOf } from "../files/paths.ts";
import { hostPaths } from "../sandbox/host-paths.ts";
import { canMountLayers } from "../sandbox/linux/layers.ts";
import { decodeName } from "./git.ts";
import { type Layer, type Manifest, type Repository, stateFolder, upperOf } from "./manifest.ts";
import { redirect } from "./redirect.ts";
import type { Sees } from "./source.ts";
import type { Workspace } from "./workspace.ts";

/** A smaller folder is copied. That is as quick as a mount, and `rm -r dist` can remove it. */
const MAX_COPIED = { entries: 256, bytes: 8 << 20 };
const MAX_LAYERS = 256;

export interface IgnoredOptions {
  sees: Sees;
  /** The parent's workspace, if it has one. */
  parent: Manifest | null;
  rules: readonly PathRule[];
}

async function isLarge(top: string): Promise<boolean> {
  const folders = [top];
  let [entries, bytes] = [0, 0];
  for (const folder of folders) {
    const found = await readdir(folder, { withFileTypes: true }).catch((): Dirent[] => []);
    entries += found.length;
    if (entries > MAX_COPIED.entries) return true;
    for (const entry of found) {
      if (entry.isDirectory()) folders.push(join(folder, entry.name));
      else bytes += entryAt(join(folder, entry.name))?.size ?? 0;
    }
  }
  return bytes > MAX_COPIED.bytes;
}

/** A sandbox cannot hide a part of a layer, and a layer can change only the files of this user. */
async function suitsLayer({ host, manifest }: Workspace, folder: string, rules: readonly PathRule[]): Promise<boolean> {
  const entry = entryAt(folder);
  if (!entry?.isDirectory() || entry.uid !== process.geteuid?.() || entry.gid !== process.getegid?.()) return false;
  const limits = rules.filter(({ access }) => access !== "write");
  if (limits.some(({ path, glob }) => glob || !isAbsolute(path))) return false;
  const guarded = [realPathOf(host.home), ...hostPaths().secrets, ...limits.map(({ path }) => realPathOf(path))];
  if (guarded.some((path) => isWithin(path, folder)) || manifest.layers.length >= MAX_LAYERS) return false;
  return (await isLarge(folder)) && canMountLayers(host.launcher, stateFolder(host.home, manifest.id), folder);
}

async function copy(from: string, to: string, sees: Sees): Promise<void> {
  const filter = (path: string): boolean => {
    const entry = entryAt(path);
    return Boolean(entry?.isFile() || entry?.isDirectory() || entry?.isSymbolicLink()) && sees(path);
  };
  const options = {
    recursive: true,
    verbatimSymlinks: true,
    preserveTimestamps: true,
    mode: constants.COPYFILE_FICLONE,
  };
  // A build of the parent's may remove a file meanwhile, and a container may have left one that the user cannot read.
  const isSkipped = ({ code }: NodeJS.ErrnoException): boolean => code === "ENOENT" || code === "EACCES";
  const stats = entryAt(from);
  if (!filter(from)) return;
  try {
    if (!stats?.isDirectory()) return await cp(from, to, options);
    await mkdir(to, { recursive: true, mode: stats.mode | 0o700 });
    const entries = await readdir(from, { withFileTypes: true });
    const copyEntry = ({ name }: Dirent): Promise<void> => copy(join(from, name), join(to, name), sees);
    await Promise.all(entries.filter((entry) => !entry.isDirectory()).map(copyEntry));
    for (const entry of entries) if (entry.isDirectory()) await copyEntry(entry);
  } catch (error) {
    if (!isSkipped(error as NodeJS.ErrnoException)) throw error;
  }
}

export async function bringIgnored(
  workspace: Workspace,
  repository: Repository,
  options: IgnoredOptions,
): Promise<void> {
  const { manifest, host } = workspace;
  const { sees, parent, rules } = options;
  const top = join(manifest.source, repository.folder);
  const git = (await workspace.git(repository)).withIndex(workspace.indexOf(repository), top);
  const listed = await git.entries("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory");
  const paths = new Set(listed.map((name) => join(top, decodeName(name).replace(/\/$/, ""))));
  const outermost = [...paths].filter((path) => !lineageOf(dirname(path)).some((folder) => paths.has(folder)));
  // git may list a folder that holds only ignored files, with a layer of the parent's somewhere below.
  const inherited = parent?.layers.filter(({ path }) => outermost.some((folder) => isWithin(path, folder))) ?? [];

  for (const from of new Set([...outermost, ...inherited.map(({ path }) => path)])) {
    const path = join(manifest.path, relative(manifest.source, from));
    const below = inherited.find((layer) => layer.path === from);
    if (!sees(from) || realPathOf(dirname(path)) !== dirname(path) || (entryAt(path) && !below)) continue;
    const holdsLayer = inherited.some((layer) => isWithin(layer.path, from));
    if (!below && (holdsLayer || !(await suitsLayer(workspace, from, rules)))) {
      await copy(from, path, sees);
      await redirect(manifest, { path, views: [path], changes: path });
      continue;
    }
    const store = join(stateFolder(host.home, manifest.id), "layers", String(manifest.layers.length));
    const layer: Layer = { path, store, lower: below ? [upperOf(below), ...below.lower] : [from] };
    manifest.layers.push(layer);
    for (const folder of [path, upperOf(layer)]) await mkdir(folder, { recursive: true });
    await redirect(manifest, { path, views: layer.lower, changes: upperOf(layer) });
  }
}

/** git keeps no empty folders, and a project may need its `tmp` or `logs`. */
export async function bringEmptyFolders(workspace: Workspace, repository: Repository, sees: Sees): Promise<void> {
  const [from, to] = [workspace.manifest.source, workspace.manifest.path].map((top) =>
    join(top, repository.folder),
  ) as [string, string];
  const git = (await workspace.git(repository)).withIndex(workspace.indexOf(repository), from);
  for (const name of await git.entries("ls-files", "-z", "--others", "--exclude-standard", "--directory")) {
    const folder = decodeName(name).slice(0, -1);
    if (name.endsWith("/") && sees(join(from, folder)) && realPathOf(join(to, folder)) === join(to, folder))
      await mkdir(join(to, folder), { recursive: true });
  }
}
