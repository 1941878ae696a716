// Installs bubblewrap, which the sandbox needs on Linux, where that takes no password. Elsewhere it says what to do.
import { aptInstall, succeeds } from "./apt.mjs";

export function installSandbox() {
  if (process.platform !== "linux" || succeeds([process.env.HEDDLE_BWRAP || "bwrap", "--version"])) return;
  if (aptInstall("bubblewrap")) return;
  console.error(
    "Sandboxed commands will be refused until bubblewrap is installed: " +
      "`sudo apt-get install bubblewrap` or `sudo dnf install bubblewrap`.",
  );
}
