import { getFloat16 } from "@petamoriken/float16";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseCast, ROUNDINGS } from "../../src/numerics/casts.js";
import { decode } from "../../src/numerics/codes.js";
import { FORMATS } from "../../src/numerics/formats.js";
import { seededRandom } from "../../src/numerics/random.js";
import { expectStats, scan } from "../support/product.js";
import { slowScan } from "../support/slow-scan.js";

const layouts = fc.tuple(fc.integer({ min: 2, max: 8 }), fc.integer({ min: 1, max: 23 })).map(([x, y]) => `e${x}m${y}`);
const castIds = fc
  .tuple(
    fc.oneof(fc.constantFrom("fp16", "bf16", "tf32"), fc.constantFrom(...FORMATS.map(({ name }) => name)), layouts),
    fc.constantFrom(...ROUNDINGS),
    fc.subarray(["saturate", "ftz"]),
  )
  .map(([name, rounding, options]) => parseCast([name, rounding, ...options].join(":")).id);
const jobs = fc.record({
  formats: fc.uniqueArray(castIds, { minLength: 1, maxLength: 3 }),
  scale: fc.constantFrom(1, 1, 2 ** 10, 2 ** -7, 2 ** 100, 1000, 0.3),
  seed: fc.integer(),
});

const pick = (random, items) => items[Math.floor(random() * items.length)];

/** Each makes one value. `format` is the first cast's. */
const KINDS = {
  "random bit patterns": (random) => new Float32Array(Uint32Array.of(random() * 2 ** 32).buffer)[0],
  "a few octaves": (random, _format, centre) => (random() - 0.5) * 2 ** (centre + 6 * random()),
  "mostly zeros, with NaN and Inf": (random, _format, centre) =>
    pick(random, [0, 0, -0, 0, NaN, -Infinity, random() * 2 ** centre]),
  "ties and their neighbours": (random, { minExponent, maxExponent, fractionBits }) => {
    const step =
      2 ** (pick(random, [minExponent, minExponent + 1, Math.min(maxExponent, minExponent + 20)]) - fractionBits);
    return (
      (Math.floor(random() ** 3 * 2 ** (fractionBits + 1)) + 0.5) *
      step *
      pick(random, [1, -1, 1 + 2 ** -23, 1 - 2 ** -24])
    );
  },
  "the bottom of the range": (random, { minSubnormal, minNormal }) =>
    pick(random, [minSubnormal / 2, minSubnormal, minNormal - minSubnormal / 2, minNormal]) *
    pick(random, [1, -1, 1 + 2 ** -23, 1 - 2 ** -24]),
  "the top of the range": (random, { max, maxExponent, fractionBits }) =>
    (max + pick(random, [0, 0.5, 1, -1]) * 2 ** (maxExponent - fractionBits)) *
    pick(random, [1, -1, 1 + 2 ** -23, 1 - 2 ** -24]),
};

async function expectScalarStats(data, numbers, { formats, scale }, dtype) {
  const [tensor] = (await scan({ name: "x", data }, { formats, scale, dtype })).tensors;
  const expected = slowScan(numbers, formats, scale);
  expectStats(tensor, expected);
  expect(tensor.histogram).toEqual(expected.histogram);
}

for (const Type of [Float32Array, Float64Array]) {
  test.each(Object.keys(KINDS))(`${Type.name} gives the scalar rounder's figures on %s`, async (kind) => {
    const lengths = fc.constantFrom(1, 7, 255, 257, 1023, 4097, 9001);
    const property = fc.asyncProperty(
      jobs,
      lengths,
      fc.integer({ min: -150, max: 120 }),
      async (job, length, centre) => {
        const [random, { format }] = [seededRandom(job.seed), parseCast(job.formats[0])];
        // Dividing by a scale that is no power of two would give errors of one float64 step, which mean nothing.
        const toEdges = Number.isInteger(Math.log2(job.scale)) ? job.scale : 1;
        const data = Type.from({ length }, () => KINDS[kind](random, format, centre) / toEdges);
        await expectScalarStats(data, [...data], job);
      },
    );
    await fc.assert(property, { numRuns: 40 });
  });
}

test("float64 gives the scalar rounder's figures at any magnitude", async () => {
  const property = fc.asyncProperty(
    jobs,
    fc.integer({ min: -1000, max: 900 }),
    fc.constantFrom(3, 100),
    async (job, centre, width) => {
      const random = seededRandom(job.seed);
      const data = Float64Array.from({ length: 700 }, () => (1 + random()) * 2 ** (centre + width * random()));
      await expectScalarStats(data, [...data], job);
    },
  );
  await fc.assert(property, { numRuns: 60 });
});

test("a tensor long enough to count its octaves in pairs gives the scalar rounder's figures", async () => {
  const random = seededRandom(1);
  const data = Float32Array.from({ length: 2 ** 18 + 13 }, (_, index) =>
    KINDS[index < 5000 ? "random bit patterns" : "a few octaves"](random, null, -25),
  );
  await expectScalarStats(data.fill(0, 9000, 20000), [...data], { formats: ["fp16:saturate"], scale: 1 });
});

test.each([1, 2 ** 12])("blocks that the kernel hands back stand among plain ones, at a scale of %i", async (scale) => {
  const random = seededRandom(scale);
  const data = Float32Array.from({ length: 20 * 4096 + 7 }, () => (random() - 0.5) * 2 ** (-40 * random()));
  const odd = { 0: NaN, 3: 1e-40, 4: 70000, 9: 2 ** -120, 15: -Infinity, 16: 100, 20: NaN };
  for (const [block, value] of Object.entries(odd)) data[block * 4096 + 5] = value;
  data.fill(0, 6 * 4096, 7 * 4096);
  await expectScalarStats(data, [...data], { formats: ["fp16:saturate", "bf16", "tf32:nearest-away"], scale });
});

test("float32 sums stay within the promised 1e-4 on a constant tensor, where rounding errors add up", async () => {
  const property = fc.asyncProperty(fc.float({ min: 2 ** -20, max: 1000, noNaN: true }), async (value) => {
    const data = new Float32Array(8192).fill(value);
    await expectScalarStats(data, [...data], { formats: ["fp16", "e8m12"], scale: 1 });
  });
  await fc.assert(property, { numRuns: 30 });
});

const NARROW = {
  float16: [Uint16Array, (code) => getFloat16(new DataView(Uint16Array.of(code).buffer), 0, true), 2 ** 18],
  bfloat16: [Uint16Array, (code) => new Float32Array(Uint32Array.of(code << 16).buffer)[0], 2 ** 18],
  float8_e4m3fn: [Uint8Array, (code) => decode(code, parseCast("fp8-e4m3").format), 2 ** 15],
  float8_e5m2fnuz: [Uint8Array, (code) => decode(code, parseCast("fp8-e5m2fnuz").format), 2 ** 15],
};

test.each(Object.keys(NARROW))(
  "%s gives the scalar rounder's figures, whether widened or counted by pattern",
  async (dtype) => {
    const [Type, valueOfCode, countedFrom] = NARROW[dtype];
    const table = Array.from({ length: 256 ** Type.BYTES_PER_ELEMENT }, (_, code) => valueOfCode(code));
    for (const [length, numRuns] of [
      [5, 10],
      [1001, 20],
      [countedFrom + 1, 2],
    ]) {
      const property = fc.asyncProperty(jobs, async (job) => {
        const random = seededRandom(job.seed);
        const data = Type.from({ length }, () => random() * table.length);
        await expectScalarStats(
          data,
          Array.from(data, (code) => table[code]),
          job,
          dtype,
        );
      });
      await fc.assert(property, { numRuns });
    }
  },
);
