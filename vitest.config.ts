import { defineConfig } from "vitest/config";

// These need a browser or real toolchains, or crash a server many times.
const SLOW = [
  "test/dashboard/{demo,page}.test.ts",
  "test/faults/*.test.ts",
  "test/history/{model,storage}.test.ts",
  "test/library/killed-job.test.ts",
  "test/model/prompt-cache.test.ts",
  "test/tools/{real-work,recovery}.test.ts",
  "test/workspaces/{monorepo,ready,recovery}.test.ts",
];

export default defineConfig({
  test: {
    testTimeout: 60_000,
    hookTimeout: 60_000,
    maxWorkers: 2,
    projects: [
      {
        extends: true,
        test: { name: "quick", include: ["test/**/*.test.ts"], exclude: ["**/node_modules/**", ...SLOW] },
      },
      { extends: true, test: { name: "slow", include: SLOW } },
    ],
  },
});
