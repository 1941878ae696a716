import { realpathSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { scratchFolder } from "../tools/support.ts";

/** Bundles a script, whose imports start at the project's root, so that another process can run it. */
export async function bundled(contents: string) {
  const folder = scratchFolder();
  symlinkSync(realpathSync("node_modules"), join(folder, "node_modules"));
  const outfile = join(folder, "script.mjs");
  await build({
    stdin: { contents, resolveDir: "." },
    outfile,
    bundle: true,
    packages: "external",
    format: "esm",
    platform: "node",
  });
  return outfile;
}
