// Makes a fresh clone runnable: installs the locked packages unless they are current, then builds.
import { execFileSync } from "node:child_process";
import { installSandbox } from "./install-sandbox.mjs";
import { installLocked } from "./prepare.mjs";

installLocked(".");
installSandbox();
execFileSync(process.execPath, ["scripts/build.mjs"], { stdio: "inherit" });
