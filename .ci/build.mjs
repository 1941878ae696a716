// Bundles every entry point into dist/. Workers cannot load TypeScript on Node 20, and a bundle starts faster.
import { chmodSync, rmSync } from "node:fs";
import { build } from "esbuild";
import { bundling } from "./bundling.mjs";

rmSync("dist", { recursive: true, force: true });
await build({
  ...bundling,
  outdir: "dist",
  entryPoints: {
    heddle: "src/cli/main.ts",
    index: "src/index.ts",
    "session-host": "workers/session-host.ts",
    "store-worker": "workers/store-worker.ts",
    testing: "src/testing/index.ts",
    launcher: "src/process/launcher-main.ts",
    terminal: "src/process/terminal-main.ts",
  },
});
chmodSync("dist/heddle.js", 0o755);
