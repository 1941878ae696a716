// Builds the dashboard's page into dist/dashboard/, with all that it loads.
import { copyFileSync, globSync } from "node:fs";
import { basename } from "node:path";
import { build } from "rolldown";
import { modulesOf } from "./bundling.mjs";

const PAGE = "src/dashboard/page";
const OUT = "dist/dashboard";
const FONT = "node_modules/@fontsource-variable/inter/files/inter-latin-wght-normal.woff2";

/** Returns the paths of all the files that went into it. */
export async function buildPage() {
  const script = await build({
    input: `${PAGE}/main.tsx`,
    platform: "browser",
    transform: { define: { "process.env.NODE_ENV": '"production"' } },
    output: { dir: OUT, minify: true, comments: false },
  });
  const assets = [FONT, ...globSync(`${PAGE}/**/*.{html,svg,css}`)];
  for (const file of assets) copyFileSync(file, `${OUT}/${basename(file)}`);
  // The layout engine is shipped as its makers built it.
  copyFileSync("node_modules/elkjs/lib/elk-worker.min.js", `${OUT}/elk-worker.js`);
  return [...modulesOf(script), ...assets];
}
