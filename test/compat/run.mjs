// Installs the clients, then runs the suite where only loopback exists: left to itself, Codex calls outside hosts.
import { execFileSync, spawnSync } from "node:child_process";
import { statSync } from "node:fs";
import { join } from "node:path";
import { aptInstall, succeeds } from "../../.ci/apt.mjs";
import { nodeHome } from "../../.ci/node-version.mjs";

const here = (path) => join(import.meta.dirname, path);
const modifiedMs = (path) => statSync(here(path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

function fail(message) {
  console.error(message);
  process.exit(1);
}

if (process.platform !== "linux") fail("This suite needs Linux, for its network namespace.");
process.env.PATH += ":/usr/sbin:/sbin";
for (const [program, name] of Object.entries({ tmux: "tmux", ip: "iproute2", unshare: "util-linux" })) {
  if (!succeeds([program, "-V"]) && !aptInstall(name))
    fail(`This suite needs ${program}. Install the package ${name}.`);
}
if (modifiedMs("node_modules/.package-lock.json") < modifiedMs("package-lock.json")) {
  execFileSync("npm", ["ci", "--prefix", here("."), "--loglevel=error"], { stdio: "inherit" });
}

const unshare = ["unshare", "--net", ...(process.getuid() === 0 ? [] : ["--map-root-user"])];
if (!succeeds([...unshare, "true"])) fail("Cannot make a network namespace. Allow user namespaces, or run as root.");
// The clients need Node 24. Heddle itself runs on the Node that its native modules were built for.
const vitest = [join(nodeHome(24), "bin/node"), here("../../node_modules/vitest/vitest.mjs"), "run"];
const command = [...vitest, "--config", here("vitest.config.ts"), ...process.argv.slice(2)];
const { status } = spawnSync(
  unshare[0],
  [...unshare.slice(1), "sh", "-c", 'ip link set lo up && exec "$@"', "sh", ...command],
  {
    cwd: here("../.."),
    env: { ...process.env, HEDDLE_NODE: process.execPath },
    stdio: "inherit",
  },
);
process.exit(status ?? 1);
