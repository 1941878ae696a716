// Bundles every entry point into dist/. Workers cannot load TypeScript on Node 20, and a bundle starts faster.
import { rmSync } from "node:fs";
import { build } from "esbuild";
import { buildPrograms } from "./build-programs.mjs";
import { bundling } from "./bundling.mjs";

rmSync("dist", { recursive: true, force: true });
await build({
  ...bundling,
  outdir: "dist",
  entryPoints: {
    index: "src/index.ts",
    testing: "src/testing/index.ts",
  },
});
await buildPrograms();
