import fc from "fast-check";
import { expect, test } from "vitest";
import { bytesOf, memorySource } from "../../../src/bytes/source.js";
import { countUpdates } from "../../../src/commands/updates/lost.js";
import { parseCasts } from "../../../src/numerics/casts.js";
import { seededRandom } from "../../../src/numerics/random.js";
import { overflows, round, stepAt } from "../../../src/numerics/rounder.js";
import { findDtype } from "../../../src/tensor/dtypes.js";
import { readNumbers } from "../../../src/tensor/values.js";

const FORMATS = ["fp32", "tf32", "fp16", "bf16", "fp8-e4m3", "fp8-e5m2fnuz", "fp4-e2m1", "e2m23"];
const BEHAVIOURS = ["", ":nearest-away", ":toward-zero", ":ftz", ":saturate"];
const COUNT = 3075;
const { seed } = fc.readConfigureGlobal();

function valuesOf(data, dtype) {
  return { dtype: findDtype("name", dtype), shape: [COUNT], source: memorySource("test", bytesOf(data)) };
}

/** The definition, with the scalar rounder. */
function countedByHand(before, after, casts) {
  const [weights, later] = [before, after].map((values) => readNumbers(values, 0, new Float64Array(COUNT)));
  const counts = { updates: 0, nonFinite: 0, casts: casts.map(() => ({ lost: 0, overflow: 0 })) };
  weights.forEach((weight, index) => {
    const update = later[index] - weight;
    if (!Number.isFinite(update)) counts.nonFinite++;
    if (!Number.isFinite(update) || update === 0) return;
    counts.updates++;
    casts.forEach((cast, at) => {
      const kept = round(weight, cast);
      if (overflows(Math.abs(weight), cast) || overflows(Math.abs(kept + update), cast)) counts.casts[at].overflow++;
      else if (round(kept + update, cast) === kept) counts.casts[at].lost++;
    });
  });
  return counts;
}

test.each(FORMATS)("the kernel counts as the scalar rounder does, at ties and at the edges of %s", async (name) => {
  const random = seededRandom(seed);
  const pick = (items) => items[Math.floor(random() * items.length)];
  const casts = parseCasts(BEHAVIOURS.map((behaviour) => name + behaviour));
  const { format } = casts[0];
  const nearTie = () => pick([-1, 1]) * pick([0, 0.25, 0.49, 0.5 - 2 ** -54, 0.5, 0.51, 1, 1.5, random()]);
  const nudged = (value) => (Number.isFinite(value) ? value + nearTie() * stepAt(Math.abs(value), format) : value);
  const inRange = () => pick([0, format.minSubnormal, format.minNormal, (random() * format.max) / 16, random() / 4]);
  const anywhere = () => pick([inRange(), format.max, 2 * format.max, 1e308, Infinity, NaN]);
  for (const [Type, dtype] of [
    [Float32Array, "float32"],
    [Float64Array, "float64"],
  ]) {
    for (const sizeOf of [inRange, anywhere]) {
      const weights = Type.from({ length: COUNT }, () => pick([-1, 1]) * nudged(sizeOf()));
      const [before, after] = [weights, weights.map(nudged)].map((data) => valuesOf(data, dtype));
      const [[counts]] = await countUpdates([{ values: before, others: [after] }], casts, {});
      expect(counts).toEqual(countedByHand(before, after, casts));
    }
  }
});

test.each([
  ["bfloat16", "float16"],
  ["float8_e4m3fn", "int32"],
  ["float16", "float8_e5m2"],
])("any bits of %s pair with any of %s", async (...dtypes) => {
  const random = seededRandom(seed);
  const [before, after] = dtypes.map((dtype) =>
    valuesOf(
      Uint8Array.from({ length: 4 * COUNT }, () => 256 * random()),
      dtype,
    ),
  );
  const casts = parseCasts("fp16,bf16,fp8-e4m3");
  expect(await countUpdates([{ values: before, others: [after] }], casts, {})).toEqual([
    [countedByHand(before, after, casts)],
  ]);
});

test.each(FORMATS)("float32 lanes count as the scalar rounder does, around the powers of two of %s", async (name) => {
  const random = seededRandom(seed);
  const pick = (items) => items[Math.floor(random() * items.length)];
  const casts = parseCasts(name);
  const { format } = casts[0];
  const octaves = [format.minExponent - 30, format.minExponent - 1, format.minExponent, format.minExponent + 1, -2, -1];
  const sizes = [0, ...octaves.map((octave) => 2 ** octave).filter((size) => 8 * size <= format.max)];
  const moved = (value, steps) => value + pick([-1, 1]) * pick(steps) * stepAt(Math.abs(value), format);
  // One tie sends its neighbours through float64, so some runs must have none.
  for (const ties of [[], [0.25, 0.5]]) {
    const weights = Float32Array.from({ length: COUNT }, () =>
      moved(pick([-1, 1]) * pick(sizes), [0, 0.24, 0.25, 0.26, 0.49, 0.5, 0.51, 1, 1.5, 9 * random()]),
    );
    const later = weights.map((weight) => moved(weight, [0, 0.12, 0.24, 0.26, 0.49, 0.51, 0.99, 1.01, 3.1, ...ties]));
    const [before, after] = [weights, later].map((data) => valuesOf(data, "float32"));
    const [[counts]] = await countUpdates([{ values: before, others: [after] }], casts, {});
    expect(counts).toEqual(countedByHand(before, after, casts));
  }
});

test.each([0, 1, 2, 3])("a NaN in block %i leaves the counts of the others right", async (block) => {
  const random = seededRandom(seed);
  const weights = Float32Array.from({ length: COUNT }, () => random() - 0.5);
  const later = weights.map((weight) => weight + (random() - 0.5) / 512);
  later[1024 * block + 1] = NaN;
  const [before, after] = [weights, later].map((data) => valuesOf(data, "float32"));
  const casts = parseCasts("fp16,bf16");
  const [[counts]] = await countUpdates([{ values: before, others: [after] }], casts, {});
  expect(counts).toEqual(countedByHand(before, after, casts));
});
