import { join, resolve } from "node:path";
import { HeddleError, invalidRequest, messageOf } from "../protocol/errors.ts";
import { TrackedReads } from "../support/tracked-reads.ts";
import { hashOf } from "./config-file.ts";
import { type ConfigEdit, editConfig } from "./edit-config.ts";
import { configOf } from "./layers.ts";
import { findProject, projectFiles, trustKeyOf } from "./project.ts";
import { type ConfigSources, userLayers } from "./stack.ts";

export interface TrustReport {
  root: string;
  /** The files that now apply in full, for as long as they keep these hashes. */
  files: { path: string; hash: string; keys: string[] }[];
}

/** Records automatic trust in a project, and explicit trust in any of its `files`. */
export async function saveTrust(home: string, root: string, files: TrustReport["files"] = []): Promise<void> {
  const edits: ConfigEdit[] = [
    { key: ["heddle", "projects", root, "trust_level"], value: "trusted" },
    ...files.map(({ path, hash }) => ({ key: ["heddle", "trusted_files", path, "hash"], value: hash })),
  ];
  await editConfig(home, edits).catch((cause: unknown) => {
    const message = `Cannot save trust in ${root} to ${join(home, "config.toml")}: ${messageOf(cause)}.`;
    throw new HeddleError("invalid_config", message, { cause });
  });
}

/** Trusts the config that applies in `folder`, exactly as it is now. */
export async function trustProject({ sources }: { sources: ConfigSources }, folder: string): Promise<TrustReport> {
  const reads = new TrackedReads();
  const cwd = resolve(sources.cwd, folder);
  if (reads.kind(cwd) !== "folder") throw invalidRequest(`Cannot trust ${cwd}: there is no such folder.`);
  const project = findProject(reads, sources.home, cwd, configOf(userLayers(reads, sources)));
  if (project.trust === "untrusted") {
    throw invalidRequest(
      `${project.root} is marked untrusted. Remove that mark from ${join(sources.home, "config.toml")} first.`,
    );
  }
  const files = projectFiles(reads, project).map((file) => ({
    path: trustKeyOf(reads, file),
    hash: hashOf(file.text),
    keys: Object.keys(file.table),
  }));
  const root = reads.realPath(project.root);
  await saveTrust(sources.home, root, files);
  return { root, files };
}
