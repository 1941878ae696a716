// A project's own config, and how much of it the user's trust admits.

import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import { workspaceAround } from "../environment/local/workspaces/manifest.ts";
import { HeddleError } from "../protocol/errors.ts";
import type { TrackedReads } from "../support/tracked-reads.ts";
import { type ConfigFile, hashOf, readConfigFile } from "./config-file.ts";
import { HARMLESS } from "./harmless.ts";
import { type ConfigWarning, configOf, configWarning, type Layer } from "./layers.ts";
import { foldersFromRoot, gitFoldersOf } from "./repository.ts";
import { Config } from "./schema.ts";
import { entryOf } from "./tables.ts";
import { isCodexOnly } from "./unknown-keys.ts";

export interface Project {
  root: string;
  /** From the root down to the thread's cwd. */
  folders: string[];
  /** Its `.codex` folders, in the same order. */
  configFolders: string[];
  /** Only a repository, or a folder with `.codex`, is trusted automatically. */
  recognised: boolean;
  trust: "trusted" | "untrusted" | null;
}

/** No project decides these, or it could trust other projects, or itself after an edit. */
const USERS_ALONE = new Set(["projects", "project_root_markers", "profile", "profiles"]);

export function findProject(reads: TrackedReads, home: string, cwd: string, user: Config): Project {
  const found = foldersFromRoot(reads, cwd, user.project_root_markers ?? [".git"]);
  const folders = found ?? [cwd];
  const root = folders[0] ?? cwd;
  const homes = [home, join(homedir(), ".codex")];
  const configFolders = folders
    .map((folder) => join(folder, ".codex"))
    .filter((folder) => !homes.includes(folder) && reads.kind(folder) === "folder");

  const names = folders.toReversed();
  const recognised = found !== null || configFolders.length > 0;
  if ((user.projects || user.heddle?.projects) && reads.kind(root)) {
    // A link to a project, and a worktree of it, have the project's trust.
    const checkout = workspaceAround(home, root)?.origin ?? root;
    const { common } = gitFoldersOf(reads, checkout);
    names.push(reads.realPath(checkout), ...(basename(common) === ".git" ? [dirname(common)] : []));
  }
  const levels = names.flatMap((name) =>
    [user.projects, user.heddle?.projects].map((all) => entryOf(all, name)?.trust_level),
  );
  const trust = levels.includes("untrusted") ? "untrusted" : levels.includes("trusted") ? "trusted" : null;
  return { root, folders, configFolders, recognised, trust };
}

const projectPaths = ({ configFolders }: Project): string[] =>
  configFolders.flatMap((folder) => ["hooks.json", "config.toml"].map((name) => join(folder, name)));

export const projectFiles = (reads: TrackedReads, project: Project): ConfigFile[] =>
  projectPaths(project).flatMap((path) => readConfigFile(reads, path) ?? []);

/** Whether a setting leaves a thread with no more than the user's own config gives a trusted project. */
function grantsNothing(key: string, value: unknown, user: Config): boolean {
  if (key === "approval_policy") {
    const usual = user.approval_policy ?? "on-request";
    return value === usual || (value === "untrusted" && usual === "on-request");
  }
  // A hook is inert until the user trusts its own hash.
  if (key === "hooks") return true;
  if (key === "default_permissions") return value === ":read-only";
  if (key !== "sandbox_mode") return HARMLESS.has(key);
  return (
    value === "read-only" ||
    (value === "workspace-write" && !user.default_permissions && user.sandbox_mode !== "read-only")
  );
}

const shellWord = (text: string): string => (/^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

export const trustCommand = (path: string): string => `heddle trust ${shellWord(dirname(dirname(path)))}`;

function layerOf(file: ConfigFile, hash: string | undefined, user: Config, warnings: ConfigWarning[]): Layer {
  const vouchedFor = hash === hashOf(file.text);
  const table: Layer["table"] = {};
  const withheld: string[] = [];
  for (const [key, value] of Object.entries(file.table)) {
    if (USERS_ALONE.has(key) || key === "__proto__" || (file.path.endsWith(".json") && key !== "hooks")) continue;
    // Some of Codex's own keys run programs, and a client could act on them if config/read showed them.
    if (!vouchedFor && isCodexOnly(key)) continue;
    const unknown = !Object.hasOwn(Config.shape, key);
    if (vouchedFor || unknown || grantsNothing(key, value, user)) table[key] = value;
    else withheld.push(key);
  }
  if (withheld.length > 0) {
    const reason = hash ? "has changed since you trusted it" : "needs your explicit trust for them";
    const summary =
      `Ignoring ${withheld.join(", ")} in ${file.path}, which ${reason}. ` +
      `Read the file, then run: ${trustCommand(file.path)}`;
    warnings.push(configWarning(summary, null, file.path));
  }
  return { source: "project", file, table, vouchedFor };
}

/** A command can plant a project's file, so a broken one fails a start only if the user has ever vouched for it. */
function admitted(reads: TrackedReads, path: string, user: Config, warnings: ConfigWarning[]): Layer[] {
  const hash = entryOf(user.heddle?.trusted_files, trustKeyOf(reads, { path }))?.hash;
  try {
    const file = readConfigFile(reads, path);
    const layers = file ? [layerOf(file, hash, user, warnings)] : [];
    if (file && hash === undefined) configOf(layers);
    return layers;
  } catch (error) {
    if (hash !== undefined || !(error instanceof HeddleError)) throw error;
    warnings.push(configWarning(`Ignoring ${path}: ${error.message}`, null, path));
    return [];
  }
}

/** The layers of a trusted project. Any other project's files are not even parsed. */
export function projectLayers(reads: TrackedReads, project: Project, user: Config, warnings: ConfigWarning[]): Layer[] {
  if (project.trust === "trusted") {
    return projectPaths(project).flatMap((path) => admitted(reads, path, user, warnings));
  }
  for (const path of project.configFolders.map((folder) => join(folder, "config.toml"))) {
    if (reads.kind(path) !== "file") continue;
    const remedy = project.trust
      ? "is marked untrusted in config.toml"
      : `is not trusted. To use it, run: ${trustCommand(path)}`;
    warnings.push(configWarning(`Ignoring ${path}: the project ${remedy}`, null, path));
  }
  return [];
}

/**
 * The name under which a file's hash is kept. Links above `.codex` are resolved and no others, so that a project cannot
 * borrow another's trust by linking to its config, whose commands would then run among this project's files.
 */
export const trustKeyOf = (reads: TrackedReads, { path }: Pick<ConfigFile, "path">): string =>
  join(reads.realPath(dirname(dirname(path))), ".codex", basename(path));
