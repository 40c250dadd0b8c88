import { expect, test } from "vitest";
import { fileWith, hasOutside, npy, OUTSIDE, readJson } from "../support/files.js";
import { cli, expectStats, noise, scan, scanVectors } from "../support/product.js";

test.each(Object.entries(readJson("fixtures/expected/samples.json")))(
  "%s has the figures that NumPy and ml_dtypes give",
  async (file, expected) => {
    expectStats((await scan(`fixtures/${file}`, { formats: Object.keys(expected.casts) })).total, expected, 1e-5);
  },
);

test.skipIf(!hasOutside)("the neural field's whole activation gradients print their known figures", async () => {
  const { stdout } = await cli([`${OUTSIDE}/samples/neural-field/activation-grads.npz`]);
  expect(stdout).toContain("3 tensors, 1,097,728 values (40.4% zero), float32, |x| 4.3e-13 to 5.4e-5");
  expect(stdout).toContain("Use FP16 with a loss scale of 2^18, or BF16 unscaled at 8x the rounding error.");
  expect(stdout).toContain("unscaled  degraded  0         79,959 (12.2%)  573,888 (87.8%)  6.6e-3    1.9e-1  1");
  expect(stdout).toContain(
    "BF16           fits      0         0               0                1.7e-3    1.4e-3  3.9e-3",
  );
});

test("only values from 65520 on overflow FP16, and the first is named", async () => {
  const [tensor] = (await scanVectors({ x: [65505, 65519, 65520, -65520, 200000] })).tensors;
  expect(tensor.casts.fp16).toMatchObject({
    verdict: "overflow",
    overflow: 3,
    error: null,
    firstOverflow: { index: [2], value: 65520 },
  });
});

test("a NaN is never taken for Inf", async () => {
  const data = new Float32Array(Uint32Array.of(0xff800100, 0x7fffffff, 0x7f7f7fff, 0x7f7f8000).buffer);
  expect((await scan({ name: "x", data })).total).toMatchObject({ nan: 2, inf: 0, casts: { bf16: { overflow: 1 } } });
});

test("sums are not kept in a narrow type", async () => {
  const huge = await scan({ name: "x", data: Float64Array.of(1e200, 3e200) });
  expect(huge.total.rms / 1e200).toBeCloseTo(Math.sqrt(5), 12);
  expect((await scan({ name: "x", data: Uint16Array.of(0x7b53, 0x7b53) }, { dtype: "float16" })).total.rms).toBe(60000);
});

test("an overflow in Fortran order is placed by its logical index", async () => {
  const [tensor] = (await scan("fixtures/inputs/fortran.npy")).tensors;
  expect(tensor.casts.fp16.firstOverflow).toEqual({ index: [1, 0], value: 70000 });
  const both = await scan(fileWith("x.npy", npy(Float32Array.of(1, 70000, 80000, 4), [2, 2], { fortran: true })));
  expect(both.tensors[0].casts.fp16.firstOverflow).toEqual({ index: [0, 1], value: 80000 });
});

test("the first NaN and the first Inf are placed by their logical indexes", async () => {
  const fortran = await scan(
    fileWith("x.npy", npy(Float32Array.of(1, NaN, NaN, -Infinity), [2, 2], { fortran: true })),
  );
  expect(fortran.tensors[0]).toMatchObject({ firstNan: [0, 1], firstInf: [1, 1] });
  // In FP16 0x7c00 is Inf and 0x7e00 is NaN. They lie past the first block and the first read.
  const data = new Uint16Array(600 * 1000).fill(0x3c00).fill(0x7e00, 599_007);
  data[300_002] = 0x7c00;
  const large = await scan({ name: "x", data, shape: [600, 1000] }, { dtype: "float16" });
  expect(large.tensors[0]).toMatchObject({ firstNan: [599, 7], firstInf: [300, 2] });
});

test("a view is scanned, not its storage, and a tied weight once", async () => {
  expect((await scan("fixtures/inputs/strided.pt")).total).toMatchObject({
    count: 3,
    casts: { fp16: { overflow: 0 } },
  });
  expect(await scan("fixtures/inputs/tied.pt")).toMatchObject({
    total: { count: 4, casts: { fp16: { overflow: 1 } } },
    skipped: [{ name: "head" }],
  });
});

test("with no finite non-zero value, every figure is 0 and minAbs is null", async () => {
  const error = { l2: 0, l2IfFlushed: 0, mean: 0, max: 0 };
  expect((await scanVectors({ x: [0, NaN, Infinity] })).total).toMatchObject({
    minAbs: null,
    maxAbs: 0,
    rms: 0,
    histogram: {},
    casts: { fp16: { verdict: "exact", error } },
  });
});

test("the total has the worst tensor's verdict, though its pooled error is small", async () => {
  const { fp16 } = (await scanVectors({ large: noise(100, 1), tiny: noise(100, 1e-9) })).total.casts;
  expect(fp16.verdict).toBe("degraded");
  expect(fp16.error.l2).toBeLessThan(2 ** -11);
});

test("a scale changes the casts, and nothing that describes the stored values", async () => {
  const [plain, scaled] = [await scan("fixtures/grads.npy"), await scan("fixtures/grads.npy", { scale: 1000 })];
  expect({ ...scaled.total, casts: null }).toEqual({ ...plain.total, casts: null });
  expect(scaled.advice.lossScale).toEqual(plain.advice.lossScale);
  expect([plain, scaled].map(({ total }) => total.casts.fp16.verdict)).toEqual(["degraded", "fits"]);
});

test("the histogram gives the underflow at any power-of-two scale exactly", async () => {
  const { histogram, casts } = (await scan("fixtures/grads.npy", { scale: 8 })).total;
  const lost = Object.entries(histogram).reduce(
    (sum, [octave, count]) => sum + (Number(octave) + 3 <= -25 ? count : 0),
    0,
  );
  expect(casts.fp16.underflow).toBe(lost);
});
