// Node 20 cannot load TypeScript, so the tests' own workers and programs are bundled before they run.
import { build } from "esbuild";
import { bundling } from "../../scripts/bundling.mjs";

// Not split: loading a chunk takes real time, which would make a simulated seed differ from its replay.
export const buildFixtures = (entryPoints) =>
  build({ ...bundling, splitting: false, outdir: "test/.built", entryPoints });

export async function setup() {
  await buildFixtures({
    "barrier-host": "test/support/barrier-host.ts",
    "mortal-store": "test/support/mortal-store.ts",
    simulation: "test/simulation/main.ts",
  });
}
