// Builds the dashboard's page into dist/dashboard/, with all that it loads.
import { copyFileSync } from "node:fs";
import { build } from "esbuild";

const PAGE = "src/dashboard/page";
const OUT = "dist/dashboard";

/** Returns the paths of all the files that went into it. */
export async function buildPage() {
  const { metafile } = await build({
    entryPoints: [`${PAGE}/main.tsx`, `${PAGE}/styles/page.css`, `${PAGE}/index.html`, `${PAGE}/icon.svg`],
    outdir: OUT,
    entryNames: "[name]",
    loader: { ".html": "copy", ".svg": "copy", ".woff2": "file" },
    bundle: true,
    minify: true,
    format: "esm",
    metafile: true,
    logLevel: "warning",
  });
  // The layout engine is shipped as its makers built it.
  copyFileSync("node_modules/elkjs/lib/elk-worker.min.js", `${OUT}/elk-worker.js`);
  return Object.keys(metafile.inputs);
}
