import { join } from "node:path";
import { defineConfig } from "vitest/config";

// Started by run.mjs. The files take turns, since some stop the PostgreSQL server that all share.
export default defineConfig({
  resolve: { alias: { pg: join(import.meta.dirname, "node_modules/pg/lib/index.js") } },
  test: {
    globalSetup: "test/cluster/services.ts",
    include: [process.env.MEASURE ? "test/cluster/measure.ts" : "test/cluster/*.check.ts"],
    fileParallelism: false,
    testTimeout: 300_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 120_000, interval: 50 } },
  },
});
