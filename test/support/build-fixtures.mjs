// Workers cannot load TypeScript, so the tests' own worker entry points are bundled before the run.
import { build } from "esbuild";
import { bundling } from "../../.ci/bundling.mjs";

export async function setup() {
  await build({
    ...bundling,
    // Loading a chunk takes real time, which would make a simulated seed differ from its replay.
    splitting: false,
    outdir: "test/.built",
    entryPoints: {
      "barrier-host": "test/support/barrier-host.ts",
      "mortal-store": "test/support/mortal-store.ts",
      simulation: "test/simulation/main.ts",
    },
  });
}
