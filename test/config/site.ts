import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { ConfigLoader, type ResolvedConfig } from "../../src/config/config-loader.ts";
import type { ConfigSources } from "../../src/config/stack.ts";
import { read, scratchFolder, writeFiles } from "../tools/support.ts";

/** A home and a workspace. Files are named from the folder that holds both. */
export function makeSite(files: Record<string, string | Buffer> = {}, sources: Partial<ConfigSources> = {}) {
  const root = scratchFolder();
  const [home, cwd] = [join(root, "home"), join(root, "work")];
  for (const folder of [home, cwd]) mkdirSync(folder);
  vi.stubEnv("HOME", root);
  onTestFinished(() => void vi.unstubAllEnvs());
  const write = (more: Record<string, string | Buffer>) => writeFiles(root, more);
  write(files);
  const loader = new ConfigLoader({ home, cwd, ...sources });
  return { root, home, cwd, write, loader, saved: () => read(home, "config.toml") };
}

export const withConfig = (toml: string, sources?: Partial<ConfigSources>) =>
  makeSite({ "home/config.toml": toml }, sources);

export const REPOSITORY = { "work/.git/HEAD": "ref: refs/heads/main\n" };

export const warningsOf = ({ warnings }: ResolvedConfig) =>
  warnings.map(({ params }) => params.summary ?? params.message).join("\n");
