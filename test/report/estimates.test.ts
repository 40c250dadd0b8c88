import fc from "fast-check";
import { expect, test } from "vitest";
import { parseCast } from "../../src/numerics/casts.js";
import { estimatedStats } from "../../src/report/estimates.js";
import { noise } from "../support/product.js";
import { slowScan } from "../support/slow-scan.js";

test("from a histogram, overflow and underflow are exact, and the errors are near", () => {
  const casts = fc.constantFrom("fp16", "bf16", "fp8-e4m3", "fp8-e5m2", "fp16:ftz");
  const property = fc.property(
    casts,
    fc.integer({ min: -30, max: 20 }),
    fc.integer({ min: -8, max: 8 }),
    fc.nat(),
    (id, size, k, seed) => {
      const tensor = slowScan([...noise(2000, 1.3 * 2 ** size, seed)], [id], 2 ** k);
      const exact = tensor.casts[id];
      const estimate = estimatedStats(tensor, parseCast(id), 2 ** k);
      expect([estimate.verdict === "overflow", estimate.underflow]).toEqual([
        exact.verdict === "overflow",
        exact.underflow,
      ]);
      for (const field of exact.error ? ["l2", "mean"] : [])
        expect(Math.abs(Math.log2(estimate.error[field] / exact.error[field])), field).toBeLessThan(0.5);
    },
  );
  fc.assert(property, { numRuns: 150 });
});
