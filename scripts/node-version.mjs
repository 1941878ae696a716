import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { succeeds } from "./apt.mjs";

/** What tests download or compile once, and keep between runs. */
export const TEST_CACHE = join(homedir(), ".cache", "heddle-toolchains");

/** The folder that holds `bin/node` of a major version: the one in NODE_<major>_HOME, this one, or conda-forge's. */
export function nodeHome(major) {
  const variable = `NODE_${major}_HOME`;
  if (process.env[variable]) return resolve(process.env[variable]);
  if (process.versions.node.startsWith(`${major}.`)) return resolve(process.execPath, "../..");
  const folder = join(TEST_CACHE, `node-${major}`);
  if (existsSync(join(folder, "bin/node"))) return folder;
  if (!succeeds(["micromamba", "--version"])) {
    throw new Error(
      `This needs Node ${major}. Set ${variable} to the folder with its bin/node, or install micromamba.`,
    );
  }
  const create = ["create", "-qy", "-p", folder, "--override-channels", "-c", "conda-forge", `nodejs=${major}`];
  execFileSync("micromamba", create, { stdio: "inherit" });
  return folder;
}
