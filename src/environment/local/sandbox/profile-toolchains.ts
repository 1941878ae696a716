import { join } from "node:path";
import type { ShellEnvironmentPolicy } from "../../../protocol/runtime.ts";
import { isWithin, presenceOf } from "../files/paths.ts";
import { type LoginProfile, withoutProfile } from "../shell/login-profile.ts";
import { RIPGREP_FOLDER } from "../shell/ripgrep.ts";
import { findDownloads } from "./caches.ts";
import { hostPaths } from "./host-paths.ts";
import { type Resolved, resolveWithLinks } from "./policy.ts";
import { findToolchains, type Toolchain } from "./toolchains.ts";

/** A project's virtual environment links to an interpreter in one of these, and a project's links show nothing. */
const INTERPRETERS = [".local/share/uv/python", ".local/share/mise/installs", ".pyenv/versions", ".asdf/installs"];

const toolchains = new WeakMap<LoginProfile, Toolchain[]>();

/** A command may be started with the profile or without, and sees the toolchains of both. */
function findAll(profile: LoginProfile, policy: ShellEnvironmentPolicy): Toolchain[] {
  const envs = [profile.env, withoutProfile(policy).env];
  const interpreters = INTERPRETERS.map((name) => join(hostPaths().userHome, name));
  const usual = [...interpreters, process.execPath, ...(RIPGREP_FOLDER ? [RIPGREP_FOLDER] : [])]
    .filter((path) => presenceOf(path) === "present")
    .map(resolveWithLinks);
  const fixed = [...usual, ...envs.flatMap(findDownloads)].map((resolved) => ({
    ...resolved,
    origins: [resolved.path],
  }));
  return [...envs.flatMap(findToolchains), ...fixed];
}

/** Leaves out those that are named from within `roots`, where a command could point a link at anything. */
export function toolchainsOf(profile: LoginProfile, policy: ShellEnvironmentPolicy, roots: string[]): Resolved[] {
  const isInRoot = (path: string): boolean => roots.some((root) => isWithin(path, root));
  return toolchains
    .getOrInsertComputed(profile, () => findAll(profile, policy))
    .filter(({ origins, links }) => !origins.some(isInRoot) && !links.some(([link]) => isInRoot(link)));
}
