import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    globalSetup: "test/compat/support/generate-schema.ts",
    include: ["test/compat/*.compat.ts"],
    testTimeout: 120_000,
    expect: { poll: { timeout: 30_000, interval: 50 } },
    maxWorkers: 2,
  },
});
