/** Packages with native code or worker files of their own, those that an embedder shares, and the optional peers. */
const EXTERNAL = /^(better-sqlite3|piscina|sharp|@lydell\/node-pty|@opentelemetry\/api|pg|rivetkit)(\/|$)/;

/** How Heddle's Node code is bundled. */
export const bundling = {
  platform: "node",
  external: EXTERNAL,
  resolve: { mainFields: ["module", "main"] },
  // Building a schema has no effect, so a program that never uses one can leave it out.
  treeshake: { manualPureFunctions: ["z"] },
};

/** The paths of all the modules that went into a build. */
export const modulesOf = ({ output }) => output.flatMap(({ moduleIds = [] }) => moduleIds);
