// Bundles every entry point into dist/. A bundle starts faster, and Node loads no TypeScript from an installed package.
import { rmSync } from "node:fs";
import { build } from "rolldown";
import { buildPage } from "./build-page.mjs";
import { buildPrograms } from "./build-programs.mjs";
import { bundling, modulesOf } from "./bundling.mjs";
import { writeLicences } from "./licences.mjs";

rmSync("dist", { recursive: true, force: true });
const library = await build({
  ...bundling,
  input: { index: "src/index.ts", testing: "src/testing/index.ts" },
  output: { dir: "dist", chunkFileNames: "chunks/[name]-[hash].js", comments: false },
});
writeLicences([...modulesOf(library), ...(await buildPrograms()), ...(await buildPage())]);
