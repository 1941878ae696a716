// Installs the pinned Codex, then runs the benchmark where only loopback exists: left to itself, Codex calls outside hosts.
import { readdirSync } from "node:fs";
import { resolve } from "node:path";
import { installLocked, runOnLoopback } from "../../scripts/prepare.mjs";
import { buildFixtures } from "../support/build-fixtures.mjs";

installLocked("test/compat");
await buildFixtures({ bench: "test/bench/main.ts", "ticking-model": "test/bench/ticking-model.ts" });

// The native program, not the Node script that launches it, whose time and memory would count against Codex.
const packages = resolve("test/compat/node_modules/@openai");
const codex = readdirSync(packages, { recursive: true }).find((path) => /vendor\/[^/]+\/bin\/codex$/.test(path));
runOnLoopback([process.execPath, "test/.built/bench.js", ...process.argv.slice(2)], {
  env: { CODEX_BIN: resolve(packages, codex) },
});
