// The part of the user's git config that a command gets. The whole can hold tokens, in a URL or a header.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { LRUCache } from "lru-cache";
import type { Launcher } from "../process/launcher.ts";
import { Git } from "../workspaces/git.ts";
import { hostPaths } from "./host-paths.ts";
import { findSystemProgram } from "./system-program.ts";

const KEYS =
  "^(user\\.(name|email)|init\\.defaultbranch|core\\.(autocrlf|eol|excludesfile)|safe\\.directory|pull\\.rebase|filter\\.lfs\\..*)$";

export interface GitIdentity {
  /** The text of a config file. */
  config: string;
  /** The user's file of ignored names, which may not exist. */
  ignoreFile: string;
}

const known = new LRUCache<string, Promise<GitIdentity>>({ max: 256, ttl: 10_000 });

async function read(launcher: Launcher, cwd: string): Promise<GitIdentity> {
  const { userHome } = hostPaths();
  const folder = join(process.env.XDG_CONFIG_HOME || join(userHome, ".config"), "git");
  const identity = { config: "", ignoreFile: join(folder, "ignore") };
  const hasConfig = [join(userHome, ".gitconfig"), join(folder, "config")].some((path) => existsSync(path));
  if (!hasConfig || !findSystemProgram("git")) return identity;
  // It runs in the workspace, since a config can include another by where the repository is.
  const { stdout } = await new Git(launcher, cwd).attempt([
    "config",
    "--global",
    "--includes",
    "-z",
    "--get-regexp",
    KEYS,
  ]);
  for (const [, section = "", name, value = "true"] of stdout
    .toString()
    .matchAll(/([\w.]+)\.(\w+)(?:\n([^\0]*))?\0/g)) {
    if (name === "excludesfile") identity.ignoreFile = value.replace(/^~/, () => userHome);
    identity.config += `[${section}]\n\t${name} = ${JSON.stringify(value)}\n`;
  }
  return identity;
}

export function gitIdentityAt(launcher: Launcher, cwd: string): Promise<GitIdentity> {
  const key = `${hostPaths().userHome}\0${cwd}`;
  const identity = known.get(key) ?? read(launcher, cwd);
  if (!known.has(key)) known.set(key, identity);
  return identity;
}
