import { configDefaults, defineConfig } from "vitest/config";

/** These replace modules or spy on them, so each needs its own copy of the source. The rest load it once. */
const MOCKING = ["test/output/atomic.test.ts", "test/tensor/gather.test.ts", "test/measure/threads/*.test.ts"];

const each = {
  setupFiles: "test/support/seed.js",
  // Generous, because no test is about speed: this only ends a hang.
  testTimeout: 120_000,
  hookTimeout: 120_000,
};

export default defineConfig({
  test: {
    globalSetup: "test/support/build.js",
    // The default leaves a core free, which on two cores is half of them.
    maxWorkers: "100%",
    projects: [
      { test: { ...each, name: "shared", isolate: false, exclude: [...configDefaults.exclude, ...MOCKING] } },
      { test: { ...each, name: "isolated", include: MOCKING } },
    ],
    coverage: { include: ["src/**"], exclude: ["src/**/assembly/**", "src/output/page/**"] },
  },
});
