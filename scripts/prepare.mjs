// What the suites need of the machine before they run.
import { execFileSync, spawnSync } from "node:child_process";
import { statSync } from "node:fs";
import { join } from "node:path";
import { aptInstall, succeeds } from "./apt.mjs";

export function fail(message) {
  console.error(message);
  process.exit(1);
}

/** Installs the locked packages of a folder, unless they are current. */
export function installLocked(folder, ...flags) {
  const modifiedMs = (path) => statSync(join(folder, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;
  if (modifiedMs("node_modules/.package-lock.json") < modifiedMs("package-lock.json"))
    execFileSync("npm", ["ci", "--loglevel=error", ...flags], { cwd: folder, stdio: "inherit" });
}

export function requireProgram(program, debianPackage) {
  if (!succeeds([program, "-V"]) && !aptInstall(debianPackage))
    fail(`This needs ${program}. Install the package ${debianPackage}.`);
}

/** Runs a command where only loopback exists, and exits as it does. */
export function runOnLoopback(command, { env = {}, namespaces = [] } = {}) {
  if (process.platform !== "linux") fail("This needs Linux, for its network namespaces.");
  process.env.PATH += ":/usr/sbin:/sbin";
  requireProgram("ip", "iproute2");
  requireProgram("unshare", "util-linux");
  const flags = ["--net", ...namespaces, ...(process.getuid() === 0 ? [] : ["--map-root-user"])];
  if (!succeeds(["unshare", ...flags, "true"])) fail("Cannot make a namespace. Allow user namespaces, or run as root.");
  const { status } = spawnSync(
    "unshare",
    [...flags, "sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh", ...command],
    {
      env: { ...process.env, ...env },
      stdio: "inherit",
    },
  );
  process.exit(status ?? 1);
}
