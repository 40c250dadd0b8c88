import { expect, test } from "vitest";
import { fileWith, npy, readJson } from "../support/files.js";
import { expectStats, findingCodes, noise, scan } from "../support/product.js";

test("a real gradient has the error that gfloat gives under each recipe", async () => {
  const known = readJson("fixtures/expected/recipes.json");
  const { casts } = (
    await scan("fixtures/samples/char-gpt/weight-grads.npz::head.weight", { formats: Object.keys(known) })
  ).total;
  for (const [id, l2] of Object.entries(known)) expect(casts[id].error.l2, id).toBeCloseTo(l2, 7);
  expect([casts.mxfp8.overflow, casts["mxfp8:round-up"].overflow]).toEqual([39, 0]);
});

test.each(Object.entries(readJson("fixtures/expected/scaled.json")))(
  "the %s tensor has the figures that NumPy gives",
  async (name, expected) => {
    const { total } = await scan(`fixtures/expected/shapes.npz::${name}`, { formats: Object.keys(expected) });
    expectStats(total.casts, expected, 1e-6);
  },
);

test("a row longer than a span has one scale, found before any of it is cast", async () => {
  // Each row's last value sets a scale under which all the others underflow, except in the row that has none.
  const length = 2 ** 22 + 77;
  const data = new Float32Array(2 * length).fill(1);
  data[length - 1] = 1e6;
  const { casts } = (
    await scan(fileWith("x.npy", npy(data, [2, length])), {
      formats: "fp8-e4m3:per-row,fp8-e4m3:per-tensor,mxfp8",
      threads: 2,
    })
  ).total;
  expect(Object.values(casts).map(({ underflow }) => underflow)).toEqual([
    length - 1,
    2 * length - 1,
    (length - 1) % 32,
  ]);
});

test("blocks follow the logical shape, whatever the storage order", async () => {
  const [rows, columns] = [300, 333];
  const data = noise(rows * columns, 1).map((value, index) => value * 2 ** (index % 7));
  const transposed = data.map((_, index) => data[(index % rows) * columns + Math.floor(index / rows)]);
  const options = { formats: "mxfp4,nvfp4,fp8-e4m3:per-row" };
  const fortran = await scan(fileWith("x.npy", npy(transposed, [rows, columns], { fortran: true })), options);
  expect(fortran.tensors[0].casts).toEqual(
    (await scan({ name: "x", data, shape: [rows, columns] }, options)).tensors[0].casts,
  );
});

test("an unscaled FP8 cast that degrades suggests the scaled one", async () => {
  expect(findingCodes(await scan("fixtures/grads.npy", { formats: "fp8-e4m3" }))).toContain("scaled-cast-suggested");
  expect(findingCodes(await scan("fixtures/grads.npy", { formats: "fp8-e4m3:per-tensor" }))).not.toContain(
    "scaled-cast-suggested",
  );
});

test("scaled casts take part in the advice and the gate", async () => {
  const report = await scan("fixtures/grads.npy", { formats: "bf16,mxfp8,mxfp4", budget: "5%", maxL2Error: "5%" });
  expect(report.advice.recommended.cast).toBe("mxfp8");
  expect(report.gate.violations.map(({ cast }) => cast)).toEqual(["mxfp4"]);
});

test("a tensor's peak reaches the largest value, even toward zero", async () => {
  const constants = [...noise(200, 1)].map((value, index) => ({ name: `c${index}`, data: Float32Array.of(value) }));
  expect(
    (await scan(constants, { formats: "fp8-e4m3:toward-zero:per-tensor" })).total.casts[
      "fp8-e4m3:toward-zero:per-tensor"
    ].error.max,
  ).toBeLessThan(1e-15);
});

test("the last of 4,096 casts is measured as it is alone, and one more is refused", async () => {
  const tensor = { name: "x", data: noise(5000, 1) };
  const formats = Array.from({ length: 4097 }, (_, index) => `int8:group-${index + 2}`);
  const { casts } = (await scan(tensor, { formats: formats.slice(1) })).total;
  expect(casts[formats[4096]]).toEqual((await scan(tensor, { formats: formats[4096] })).total.casts[formats[4096]]);
  await expect(scan(tensor, { formats })).rejects.toThrow("over the limit of 4,096 casts");
});
