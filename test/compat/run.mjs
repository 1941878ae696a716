// Installs the clients, then runs the suite where only loopback exists: left to itself, Codex calls outside hosts.
import { installLocked, requireProgram, runOnLoopback } from "../../scripts/prepare.mjs";

requireProgram("tmux", "tmux");
installLocked(import.meta.dirname);

const vitest = [process.execPath, "node_modules/vitest/vitest.mjs", "run"];
runOnLoopback([...vitest, "--config", "test/compat/vitest.config.ts", ...process.argv.slice(2)]);
