// `npm run test:cluster`: installs what a cluster needs, and runs the checks where only loopback exists, because the
// engine listens on every interface. Arguments go to vitest.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, readdirSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { aptInstall, succeeds } from "../../.ci/apt.mjs";

const here = import.meta.dirname;
const modifiedMs = (path) => statSync(join(here, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;
const run = (program, args, cwd) => execFileSync(program, args, { stdio: "inherit", cwd });

function fail(remedy) {
  console.error(`The cluster's tests cannot run. ${remedy}`);
  process.exit(1);
}

function postgresFolder() {
  const versions = existsSync("/usr/lib/postgresql") ? readdirSync("/usr/lib/postgresql") : [];
  const folders = versions.filter((version) => version >= 14).map((version) => `/usr/lib/postgresql/${version}/bin`);
  return folders.findLast((folder) => existsSync(join(folder, "postgres")));
}

/** Rivet needs Node 22. Debian 12 has an older one, so conda-forge's is taken. */
function recentNode() {
  if (Number.parseInt(process.versions.node, 10) >= 22) return process.execPath;
  const prefix = join(homedir(), ".cache", "heddle-tests", "node-24");
  const node = join(prefix, "bin", "node");
  const create = ["micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", "nodejs=24"];
  if (!succeeds([node, "--version"]) && !succeeds(create, "inherit"))
    fail("Run them with Node.js 22 or later, or install micromamba so that they can fetch one.");
  return node;
}

if (process.platform !== "linux") fail("They need Linux's namespaces.");
process.env.PATH += ":/usr/sbin";
if (!succeeds(["ip", "-V"]) && !aptInstall("iproute2")) fail("Install iproute2.");
if (!postgresFolder()) aptInstall("postgresql");
const postgres = postgresFolder() ?? fail("Install Debian's postgresql, version 14 or later.");
const node = recentNode();
if (modifiedMs("node_modules/.package-lock.json") < modifiedMs("package-lock.json"))
  run("npm", ["ci", "--ignore-scripts", "--loglevel=error"], here);
run(process.execPath, ["node_modules/typescript/bin/tsc", "-p", here]);

// In a process namespace of their own, the servers end with the run, however that ends.
const namespaces = ["--net", "--pid", "--fork", "--kill-child", "--mount-proc"];
if (process.getuid() !== 0) namespaces.push("--map-root-user");
const vitest = [process.execPath, "node_modules/vitest/vitest.mjs", "run", "--config", join(here, "vitest.config.ts")];
const { status } = spawnSync(
  "unshare",
  [...namespaces, "sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh", ...vitest, ...process.argv.slice(2)],
  { stdio: "inherit", env: { ...process.env, CLUSTER_NODE: node, CLUSTER_POSTGRES: postgres } },
);
process.exit(status ?? 1);
