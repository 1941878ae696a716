import type { ShellEnvironmentPolicy } from "../../../protocol/runtime.ts";
import { type LoginProfile, withoutProfile } from "../shell/login-profile.ts";
import { RIPGREP_FOLDER } from "../shell/ripgrep.ts";
import { findDownloads } from "./caches.ts";
import { type Resolved, resolveWithLinks } from "./policy.ts";
import { findToolchains } from "./toolchains.ts";

const toolchains = new WeakMap<LoginProfile, Resolved[]>();

/** A command may be started with the profile or without, and sees the toolchains of both. */
export const toolchainsOf = (profile: LoginProfile, policy: ShellEnvironmentPolicy): Resolved[] =>
  toolchains.getOrInsertComputed(profile, () => {
    const all = [profile.env, withoutProfile(policy).env].flatMap((env) => [
      ...findToolchains(env),
      ...findDownloads(env),
    ]);
    // Heddle's own Node and rg.
    const own = [process.execPath, ...(RIPGREP_FOLDER ? [RIPGREP_FOLDER] : [])];
    return [...all, ...own.map(resolveWithLinks)];
  });
