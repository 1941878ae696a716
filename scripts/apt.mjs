import { spawnSync } from "node:child_process";

export const succeeds = (argv, stdio = "ignore") => spawnSync(argv[0], argv.slice(1), { stdio }).status === 0;

/** Installs a Debian package where that takes no password. Returns whether it did. */
export function aptInstall(name) {
  const asRoot = process.getuid() === 0 ? [] : ["sudo", "-n"];
  const apt = (...args) =>
    succeeds([...asRoot, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", ...args], "inherit");
  if (!succeeds([...asRoot, "apt-get", "--version"])) return false;
  console.error(`Installing ${name}.`);
  if (apt("install", "-y", "-qq", name)) return true;
  // The package lists may be missing or stale. An update that fails for one source can still be enough.
  apt("update", "-qq");
  return apt("install", "-y", "-qq", name);
}
