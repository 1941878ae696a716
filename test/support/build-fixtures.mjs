// Workers cannot load TypeScript, so the tests' own worker entry points are bundled before the run.
import { build } from "esbuild";
import { bundling } from "../../.ci/bundling.mjs";

export async function setup() {
  await build({ ...bundling, outdir: "test/.built", entryPoints: ["test/support/*-host.ts"] });
}
