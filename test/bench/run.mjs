// Installs the pinned Codex, then runs the benchmark where only loopback exists: left to itself, Codex calls outside hosts.
import { readdirSync } from "node:fs";
import { resolve } from "node:path";
import { installLocked, runOnLoopback } from "../../scripts/prepare.mjs";

installLocked("test/compat");

// The native program, not the Node script that launches it, whose time and memory would count against Codex.
const packages = resolve("test/compat/node_modules/@openai");
const codex = readdirSync(packages, { recursive: true }).find((path) => /vendor\/[^/]+\/bin\/codex$/.test(path));
runOnLoopback([process.execPath, "test/bench/main.ts", ...process.argv.slice(2)], {
  env: { CODEX_BIN: resolve(packages, codex) },
});
