// Installs bubblewrap, which the sandbox needs on Linux, where that takes no password. Elsewhere it says what to do.
import { spawnSync } from "node:child_process";

const succeeds = (argv, stdio = "ignore") => spawnSync(argv[0], argv.slice(1), { stdio }).status === 0;

export function installSandbox() {
  if (process.platform !== "linux" || succeeds([process.env.HEDDLE_BWRAP || "bwrap", "--version"])) return;
  const asRoot = process.getuid() === 0 ? [] : ["sudo", "-n"];
  const apt = (...args) =>
    succeeds([...asRoot, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", ...args], "inherit");
  const install = () => apt("install", "-y", "-qq", "bubblewrap");

  if (succeeds([...asRoot, "apt-get", "--version"])) {
    console.error("Installing bubblewrap for the sandbox.");
    if (install()) return;
    // The package lists may be missing or stale. An update that fails for one source can still be enough.
    apt("update", "-qq");
    if (install()) return;
  }
  console.error(
    "Sandboxed commands will be refused until bubblewrap is installed: " +
      "`sudo apt-get install bubblewrap` or `sudo dnf install bubblewrap`.",
  );
}
