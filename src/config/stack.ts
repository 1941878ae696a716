// Puts the layers in order: home, profile, project, process overrides, thread overrides.
import { join } from "node:path";
import type { TrackedReads } from "../support/tracked-reads.ts";
import { parseOverrides, readConfigFile } from "./config-file.ts";
import { type ConfigWarning, configOf, configWarning, flagsLayer, type Layer, originOf } from "./layers.ts";
import { findProject, type Project, projectLayers } from "./project.ts";
import type { Config } from "./schema.ts";
import { configError, expand, isTable, merge, type Table, valueAt } from "./tables.ts";
import { unknownKeys } from "./unknown-keys.ts";

export interface ConfigSources {
  home: string;
  /** The default cwd of threads, and the start of relative ones. */
  cwd: string;
  /** `key=value` pairs, as given to `-c`. */
  overrides?: string[];
  /** The same layer as an object. `overrides` win over it. */
  config?: Table;
  profile?: string;
}

/** All that config says about one folder. */
export interface Stack {
  home: string;
  cwd: string;
  reads: TrackedReads;
  layers: Layer[];
  config: Config;
  project: Project;
  warnings: ConfigWarning[];
}

function profileLayers(reads: TrackedReads, home: string, profile: string, others: Layer[]): Layer[] {
  if (!/^[\w.-]+$/.test(profile)) throw configError(`the profile name "${profile}" must match [a-zA-Z0-9_.-]+`);
  const layers = others.flatMap(({ file, table }): Layer[] => {
    const inline = valueAt(table, ["profiles", profile]);
    return isTable(inline) ? [{ source: "user", file, table: inline, profile }] : [];
  });
  const path = join(home, `${profile}.config.toml`);
  const file = readConfigFile(reads, path);
  if (file) layers.push({ source: "user", file, table: file.table, profile });
  if (layers.length === 0) throw configError(`config profile \`${profile}\` not found: create ${path}`);
  return layers;
}

/** The layers that the user controls, which are all but a project's. */
export function userLayers(reads: TrackedReads, sources: ConfigSources, threadOverrides: Table = {}): Layer[] {
  const files: Layer[] = [];
  const hooks = readConfigFile(reads, join(sources.home, "hooks.json"));
  if (hooks) files.push({ source: "user", file: hooks, table: { hooks: hooks.table.hooks ?? {} } });
  const main = readConfigFile(reads, join(sources.home, "config.toml"));
  if (main) files.push({ source: "user", file: main, table: main.table });

  const ofProcess = merge([expand(Object.entries(sources.config ?? {})), parseOverrides(sources.overrides ?? [])]);
  const flags = [ofProcess, threadOverrides].filter((table) => Object.keys(table).length > 0).map(flagsLayer);
  const all = [...files, ...flags];
  const profile = threadOverrides.profile ?? sources.profile ?? originOf(all, ["profile"])?.table.profile;
  return typeof profile === "string" ? [...files, ...profileLayers(reads, sources.home, profile, all), ...flags] : all;
}

function warnOfUnknownKeys({ layers, config, warnings }: Stack): void {
  for (const { file, table } of layers) {
    const keys = unknownKeys(table, config);
    if (keys.length === 0) continue;
    const where = file?.path ?? "the config overrides";
    warnings.push(
      configWarning(
        `Ignoring unrecognized settings in ${where}: ${keys.join(", ")}. Check for typos.`,
        null,
        file?.path,
      ),
    );
  }
}

export function loadStack(reads: TrackedReads, sources: ConfigSources, cwd: string, threadOverrides?: Table): Stack {
  const { home } = sources;
  const warnings: ConfigWarning[] = [];
  const layers = userLayers(reads, sources, threadOverrides);
  const user = configOf(layers);
  const project = findProject(reads, home, cwd, user);
  const ofProject = projectLayers(reads, project, user, warnings);
  layers.splice(layers.findLastIndex(({ source }) => source === "user") + 1, 0, ...ofProject);
  const stack = { home, cwd, reads, layers, config: ofProject.length > 0 ? configOf(layers) : user, project, warnings };
  warnOfUnknownKeys(stack);
  return stack;
}
