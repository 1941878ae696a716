import { defineConfig } from "vitest/config";

// These install from the registry, so they stay out of `npm test`.
export default defineConfig({
  test: { include: ["test/package/*.check.ts"], testTimeout: 900_000, hookTimeout: 900_000 },
});
