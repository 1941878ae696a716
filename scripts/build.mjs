// Bundles every entry point into dist/. Workers cannot load TypeScript on Node 20, and a bundle starts faster.
import { rmSync } from "node:fs";
import { build } from "esbuild";
import { buildPage } from "./build-page.mjs";
import { buildPrograms } from "./build-programs.mjs";
import { bundling } from "./bundling.mjs";
import { writeLicences } from "./licences.mjs";

rmSync("dist", { recursive: true, force: true });
const { metafile } = await build({
  ...bundling,
  metafile: true,
  outdir: "dist",
  entryPoints: {
    index: "src/index.ts",
    testing: "src/testing/index.ts",
  },
});
writeLicences([...Object.keys(metafile.inputs), ...(await buildPrograms()), ...(await buildPage())]);
