// Makes a fresh clone runnable: installs the locked packages unless they are current, then builds.
import { execFileSync } from "node:child_process";
import { statSync } from "node:fs";
import { installSandbox } from "./install-sandbox.mjs";

const modifiedMs = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const run = (program, ...args) => execFileSync(program, args, { stdio: "inherit" });

if (modifiedMs("node_modules/.package-lock.json") < modifiedMs("package-lock.json")) run("npm", "ci");
installSandbox();
run(process.execPath, ".ci/build.mjs");
