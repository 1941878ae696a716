// `npm run test:cluster`: installs what a cluster needs, and runs the checks where only loopback exists, because the
// engine listens on every interface. Arguments go to vitest.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { aptInstall } from "../../scripts/apt.mjs";
import { fail, installLocked, runOnLoopback } from "../../scripts/prepare.mjs";

const here = import.meta.dirname;

function postgresFolder() {
  const versions = existsSync("/usr/lib/postgresql") ? readdirSync("/usr/lib/postgresql") : [];
  const folders = versions.filter((version) => version >= 14).map((version) => `/usr/lib/postgresql/${version}/bin`);
  return folders.findLast((folder) => existsSync(join(folder, "postgres")));
}

if (!postgresFolder()) aptInstall("postgresql");
const postgres = postgresFolder() ?? fail("This needs Debian's postgresql, version 14 or later.");
installLocked(here, "--ignore-scripts");
execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", "-p", here], { stdio: "inherit" });

const vitest = [process.execPath, "node_modules/vitest/vitest.mjs", "run", "--config", join(here, "vitest.config.ts")];
runOnLoopback([...vitest, ...process.argv.slice(2)], {
  env: { CLUSTER_POSTGRES: postgres },
  // In a process namespace of their own, the servers end with the run, however that ends.
  namespaces: ["--pid", "--fork", "--kill-child", "--mount-proc"],
});
