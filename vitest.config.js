import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    globalSetup: "test/support/build.js",
    setupFiles: "test/support/seed.js",
    // The default leaves a core free, which on two cores is half of them.
    maxWorkers: "100%",
    // Generous, because no test is about speed: this only ends a hang.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    coverage: { include: ["src/**"], exclude: ["src/**/assembly/**", "src/output/page/**"] },
  },
});
