// Installs the clients, then runs the suite where only loopback exists: left to itself, Codex calls outside hosts.
import { join } from "node:path";
import { nodeHome } from "../../scripts/node-version.mjs";
import { installLocked, requireProgram, runOnLoopback } from "../../scripts/prepare.mjs";

requireProgram("tmux", "tmux");
installLocked(import.meta.dirname);

// The clients need Node 24. Heddle itself runs on the Node that its native modules were built for.
const vitest = [join(nodeHome(24), "bin/node"), "node_modules/vitest/vitest.mjs", "run"];
runOnLoopback([...vitest, "--config", "test/compat/vitest.config.ts", ...process.argv.slice(2)], {
  env: { HEDDLE_NODE: process.execPath },
});
