// Makes a fresh clone runnable: installs the locked packages unless they are current, then builds.
import { execFileSync } from "node:child_process";
import { installSandbox } from "./install-sandbox.mjs";
import { installLocked } from "./prepare.mjs";

// No package needs its script. Given a lock file, npm would start node-gyp for better-sqlite3, which ships its binaries.
installLocked(".", "--ignore-scripts");
installSandbox();
execFileSync(process.execPath, ["scripts/build.mjs"], { stdio: "inherit" });
