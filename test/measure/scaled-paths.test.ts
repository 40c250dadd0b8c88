import fc from "fast-check";
import { expect, test } from "vitest";
import { memorySource } from "../../src/bytes/source.js";
import { chunksOf, Float32Overflow } from "../../src/commands/cast/encode.js";
import { spansWithAmaxes } from "../../src/measure/amax-passes.js";
import { measureGroups, measurePatterns } from "../../src/measure/simd/patterns.js";
import { beginSpan, takeSums } from "../../src/measure/simd/sums.js";
import { statsOf } from "../../src/measure/stats.js";
import { emptyTally } from "../../src/measure/tally.js";
import { Threads } from "../../src/measure/threads/threads.js";
import { parseCast, ROUNDINGS } from "../../src/numerics/casts.js";
import { encode } from "../../src/numerics/codes.js";
import { FORMATS } from "../../src/numerics/formats.js";
import { seededRandom } from "../../src/numerics/random.js";
import { edgesOf, round } from "../../src/numerics/rounder.js";
import { BFLOAT16, FLOAT32, FLOAT64, writtenDtype } from "../../src/tensor/dtypes.js";
import { expectStats, scan } from "../support/product.js";
import { slowRounded, slowScaledStats, slowScales } from "../support/slow-scales.js";
import { spoilKernels } from "../support/stale-memory.js";
import { bytesOf } from "../support/writers.js";

const scaledNames = fc.oneof(
  fc.constantFrom("mxfp4", "mxfp6", "mxfp8", "mxfp8:round-up", "nvfp4", "nvfp4"),
  fc
    .tuple(
      fc.constantFrom("int8", "int4", "fp8-e4m3", "fp8-e5m2fnuz", "fp4-e2m1", "e2m5", "fp16"),
      fc.constantFrom("per-tensor", "per-row", "group-3", "group-32", "group-50", "block-2", "block-16"),
    )
    .map((parts) => parts.join(":")),
);
const behaviours = fc.oneof(
  fc.constant([]),
  fc.tuple(fc.constantFrom(...ROUNDINGS), fc.subarray(["saturate", "ftz"])).map((options) => options.flat()),
);
const idsOf = (names) => fc.tuple(names, behaviours).map((parts) => parseCast(parts.flat().join(":")).id);
const shapes = fc.constantFrom([300], [4103], [9, 67], [5, 1024], [150, 3], [2, 17, 19], [3, 4, 5, 7]);

const pick = (random, items) => items[Math.floor(random() * items.length)];
const spread = (length, random, centre) =>
  Array.from({ length }, () => Math.fround((random() - 0.5) * 2 ** (centre + 12 * random())));

/** Each makes a tensor's values. The cast is the first of the job. */
const KINDS = {
  "a few octaves": spread,
  "any magnitude": (length, random) => Array.from({ length }, () => (random() - 0.5) * 2 ** (278 * random() - 150)),
  "rows far apart": (length, random) =>
    Array.from({ length }, (_, index) => (1 + random()) * 2 ** (index < 200 ? 100 : -100)),
  "few digits, and so many ties": (length, random, centre) =>
    Array.from({ length }, () => Math.round(84 * (2 * random() - 1) ** 3) * 2 ** centre),
  "mostly zeros, with NaN and Inf": (length, random, centre) =>
    spread(length, random, centre).map((value) => pick(random, [0, 0, 0, -0, NaN, -Infinity, value])),
  "the neighbours of each edge": (length, random, centre, shape, cast) => {
    const values = spread(length, random, centre);
    const scales = slowScales(values, shape, cast);
    const edges = Object.values(edgesOf(cast)).map(({ at }) => at);
    return values.map((value, index) => {
      const near = pick(random, cast.scaling?.rule === "amax" ? edges.slice(0, 2) : edges) * scales[index];
      return Math.abs(value) > near / 2 && random() < 0.5
        ? near * pick(random, [1, -1, 1 + 2 ** -23, 1 - 2 ** -24])
        : value;
    });
  },
  "values that were cast before": (length, random, centre, shape, cast) =>
    slowRounded(spread(length, random, centre), shape, cast.id).map((value) => value * (1 + 2 ** -21 * random())),
};

function tensorsOf(ids) {
  return fc.record({
    ids: fc.uniqueArray(ids, { minLength: 1, maxLength: 3 }),
    shape: shapes,
    Type: fc.constantFrom(Float32Array, Float32Array, Float32Array, Float64Array),
    centre: fc.oneof(fc.integer({ min: -20, max: 8 }), fc.integer({ min: -140, max: 110 })),
    seed: fc.integer(),
  });
}

function dataOf(kind, { ids, shape, Type, centre, seed }) {
  const length = shape.reduce((left, right) => left * right);
  return Type.from(KINDS[kind](length, seededRandom(seed), centre, shape, parseCast(ids[0])));
}

test.each(Object.keys(KINDS))("scaled casts give the scalar rounder's figures on %s", async (kind) => {
  const scales = fc.constantFrom(1, 1, 2 ** 10, 2 ** 100, 1000);
  const property = fc.asyncProperty(tensorsOf(idsOf(scaledNames)), scales, async (tensor, scale) => {
    const { ids, shape } = tensor;
    const data = dataOf(kind, tensor);
    const { casts } = (await scan({ name: "x", data, shape }, { formats: ids, scale })).tensors[0];
    const numbers = Array.from(data, (value) => value * scale);
    for (const id of ids) expectStats(casts[id], slowScaledStats(numbers, shape, id), 1e-4, id);
  });
  await fc.assert(property, { numRuns: 30 });
});

test.each([
  [[3, 1365], "fp8-e4m3:per-row"],
  [[7, 585], "int8"],
  [[16, 34], "mxfp4"],
])("a last run that is not aligned takes nothing from beyond its block: %j in %s", async (shape, id) => {
  const data = Float32Array.from(spread(shape[0] * shape[1], seededRandom(1), -8));
  const { casts } = (await scan({ name: "x", data, shape }, { formats: id })).tensors[0];
  expectStats(casts[id], slowScaledStats([...data], shape, id), 1e-4, id);
});

/** The top half of each float32, as bits and as numbers. */
function asBfloat16(numbers) {
  const bits = Uint16Array.from(new Uint32Array(Float32Array.from(numbers).buffer), (word) => word >>> 16);
  return { bits, singles: new Float32Array(Uint32Array.from(bits, (half) => half << 16).buffer) };
}

test.each(Object.keys(KINDS))(
  "counting BF16 under each scale gives the scalar rounder's figures on %s",
  async (kind) => {
    const names = fc.constantFrom("mxfp4", "mxfp6", "mxfp8", "mxfp8:round-up", "nvfp4", "nvfp4");
    const property = fc.asyncProperty(
      tensorsOf(idsOf(names)),
      fc.constantFrom(1, 2 ** 100, 1000),
      async (given, scale) => {
        const shape = [11, 96];
        const cast = parseCast(given.ids[0]);
        const { bits, singles } = asBfloat16(dataOf(kind, { ...given, shape }));
        const values = { dtype: BFLOAT16, shape, source: memorySource("x", bytesOf(bits)) };
        const [span] = await spansWithAmaxes(values, [cast], new Threads(1));
        spoilKernels();
        const tally = emptyTally(1);
        beginSpan([cast], span.tensorAmax, scale);
        expect(measureGroups(span, cast, 0)).toBe(true);
        measurePatterns(span, { casts: [cast], scale }, []);
        takeSums(tally);
        const numbers = Array.from(singles, (value) => value * scale);
        expectStats(statsOf(tally, [cast]).casts[cast.id], slowScaledStats(numbers, shape, cast.id), 1e-9, cast.id);
      },
    );
    await fc.assert(property, { numRuns: 15 });
  },
);

test.each([
  ["counts alone", 10, "mxfp4,nvfp4,fp16,fp8-e4m3:per-tensor"],
  ["counts beside a cast with a scale for each row", 10, "mxfp8,int8:per-row,nvfp4"],
  ["more scales than there are tables", 200, "mxfp4,nvfp4,mxfp6"],
  ["one scale", 10, "int8:per-tensor,bf16"],
])("a large BF16 tensor has the figures of its float32 copy: %s", async (_, octaves, formats) => {
  const random = seededRandom(octaves);
  const shape = [1024, 1056];
  const numbers = new Float32Array(shape[0] * shape[1]).map(
    (_, index) => (random() - 0.5) * 2 ** (((index >> 10) % octaves) - octaves / 2),
  );
  numbers.set([NaN, -Infinity, 0], 77);
  const { bits, singles } = asBfloat16(numbers);
  const { total } = await scan({ name: "x", data: bits, shape }, { formats, dtype: "bfloat16" });
  expectStats(total, (await scan({ name: "x", data: singles, shape }, { formats })).total);
});

test.each(Object.keys(KINDS))("what is written is the scalar rounder's result, bit for bit, on %s", async (kind) => {
  const names = fc.oneof(scaledNames, fc.constantFrom("e3m9", ...FORMATS.map(({ name }) => name)));
  const property = fc.asyncProperty(tensorsOf(idsOf(names)), async (tensor) => {
    const { ids, shape, Type } = tensor;
    const data = dataOf(kind, tensor);
    const cast = parseCast(ids[0]);
    const values = {
      dtype: Type === Float32Array ? FLOAT32 : FLOAT64,
      shape,
      source: memorySource("x", bytesOf(data)),
    };
    const [{ tensorAmax }] = await spansWithAmaxes(values, [cast], new Threads(1));
    spoilKernels();
    const writing = chunksOf({ source: { values }, cast }, new Threads(1), tensorAmax).next();
    const expected = Float32Array.from(slowRounded([...data], shape, cast.id));
    if (cast.scaling && expected.some((value, index) => Number.isFinite(data[index]) && !Number.isFinite(value))) {
      await expect(writing).rejects.toThrow(Float32Overflow);
      return;
    }
    const { bytes } = writtenDtype(cast);
    const written = new { 4: Float32Array, 2: Uint16Array, 1: Uint8Array }[bytes]((await writing).value.buffer);
    const isRight = (value, index) => {
      if (bytes === 4) return Object.is(written[index], value);
      const sign = Number.isNaN(value) ? 2 ** (8 * bytes - 1) : 0;
      return (written[index] | sign) === (encode(round(data[index], cast), cast.format) | sign);
    };
    expect(expected.findIndex((value, index) => !isRight(value, index))).toBe(-1);
  });
  await fc.assert(property, { numRuns: 40 });
});
