import { expect, test } from "vitest";
import { memorySource } from "../../src/bytes/source.js";
import { spansWithAmaxes } from "../../src/measure/amax-passes.js";
import { Threads } from "../../src/measure/threads/threads.js";
import { WEIGH_ERRORS } from "../../src/measure/weighted.js";
import { parseCasts } from "../../src/numerics/casts.js";
import { FLOAT32, FLOAT64 } from "../../src/tensor/dtypes.js";
import { noise } from "../support/product.js";
import { slowRounded } from "../support/slow-scales.js";
import { spoilKernels } from "../support/stale-memory.js";
import { bytesOf } from "../support/writers.js";

function tensorOf(data, shape) {
  return { dtype: data.BYTES_PER_ELEMENT === 4 ? FLOAT32 : FLOAT64, shape, source: memorySource("x", bytesOf(data)) };
}

async function weigh(data, shape, ids, others, squared) {
  const casts = parseCasts(ids);
  const [span] = await spansWithAmaxes(tensorOf(data, shape), casts, new Threads(1));
  spoilKernels();
  return WEIGH_ERRORS.run({ span, casts, others: others.map((other) => tensorOf(other, shape)), squared });
}

test.each([
  [Float32Array, 1, 1e-3],
  [Float32Array, 1e-30, 1e-30],
  [Float32Array, 1e25, 1e25],
  [Float64Array, 1, 1],
])("errors are weighted by the mean square of several gradients (%#)", async (Type, size, gradientSize) => {
  const shape = [9, 1003];
  const ids = ["nvfp4", "fp8-e4m3:per-row", "bf16", "int4:block-4", "mxfp8"];
  const data = Type.from(noise(9027, size));
  const gradients = [2, 3].map((seed) => Type.from(noise(9027, gradientSize, seed)));
  const { errors } = await weigh(data, shape, ids, gradients, true);
  ids.forEach((id, index) => {
    const terms = slowRounded([...data], shape, id).map(
      (q, at) => ((gradients[0][at] ** 2 + gradients[1][at] ** 2) / 2) * (q - data[at]) ** 2,
    );
    expect(errors[index] / terms.reduce((left, right) => left + right), id).toBeCloseTo(1, 4);
  });
});

test("NaN, Inf and negative weights are counted apart, and an overflow is infinite", async () => {
  const data = Float32Array.of(NaN, 257, 257, 257, 2 ** 17);
  const moment = Float32Array.of(1, 3, -1, NaN, 0);
  expect(await weigh(data, [5], ["bf16", "fp16"], [moment], false)).toEqual({
    errors: [3, Infinity],
    weightSum: 4,
    nonFiniteValues: 1,
    invalidWeights: 2,
  });
});
