import { expect, test } from "vitest";
import { matmul as matmulCommand } from "../../../src/commands/matmul/command.js";
import { affordableRows, WORK_BUDGET } from "../../../src/commands/matmul/rows.js";
import { viewOf } from "../../../src/commands/matmul/view.js";
import { terminalOf } from "../../../src/output/terminal/view.js";
import { contentsOf, fileWith, folderWith, npy } from "../../support/files.js";
import { cli, NO_PAINT, noise, refusal } from "../../support/product.js";

const RECORDING = "fixtures/hardware/h100-matmul.npz";
const RECIPES = {
  "fp16-acc32": "fp16",
  "fp16-acc16": "fp16:acc16",
  "bf16-acc32": "bf16",
  "tf32-nearest-away": "tf32:nearest-away",
  "tf32-toward-zero": "tf32:toward-zero",
};
const recorded = (await contentsOf(RECORDING)).tensors;
const json = (value) => fileWith("t.json", JSON.stringify(value));

async function matmul(...words) {
  const save = `${folderWith()}/y.npz`;
  const { json: result } = await cli(["matmul", ...words, "--json", "--save", save]);
  return { ...result, y: (await contentsOf(save)).tensors };
}

test.each(["normal", "long-relu", "wide-range", "fp16-subnormal", "fp16-overflow", "fp32-subnormal"])(
  "every output that an H100 gave for %s is reproduced bit for bit",
  async (name) => {
    const [x, w, bias] = ["x", "w", "bias"].map((part) => `${RECORDING}::${name}/${part}`);
    const { y } = await matmul(x, w, "--bias", bias, "-f", Object.values(RECIPES).join());
    for (const [recipe, id] of Object.entries(RECIPES)) expect(y[id], id).toEqual(recorded[`${name}/y/${recipe}`]);
  },
);

test("the error is split between operands and accumulation", async () => {
  // 2049 is not an FP16 value; 2048 and 1 are, but their sum is not.
  const rounded = (await matmul(json([[2049]]), json([[1]]))).casts.fp16.error;
  expect(rounded).toMatchObject({ l2: 1 / 2049, operands: 1 / 2049, accumulation: 0, maxAbs: 1 });
  const summed = (await matmul(json([[2048, 1]]), json([[1], [1]]))).casts;
  expect([summed["fp16:acc16"].error, summed.fp16.error.l2]).toMatchObject([
    { operands: 0, accumulation: 1 / 2049 },
    0,
  ]);
});

test("overflows and outputs lost to zero are counted, and steer the recommendation", async () => {
  const { casts, advice } = await matmul(json([[300], [70000], [1e-9]]), json([[300]]));
  expect(casts).toMatchObject({
    "fp16:acc16": { overflow: 2, underflow: 1, error: null },
    fp16: { overflow: 1 },
    bf16: { overflow: 0, underflow: 0 },
  });
  expect(advice.recommended).toEqual({ cast: "bf16" });
});

test("--scale lifts X out of the subnormals, as the advice suggests, and Y is scaled back", async () => {
  const operands = [
    "fixtures/grads.npy",
    "fixtures/samples/neural-field/checkpoint.pt::model.4.weight",
    "-f",
    "fp16,tf32",
  ];
  const plain = await matmul(...operands);
  const scaled = await matmul(...operands, "--scale", `2^${plain.advice.suggestedLog2Scale}`);
  expect([plain, scaled].map(({ advice }) => advice.recommended.cast)).toEqual(["tf32", "fp16"]);
  expect(scaled.y.tf32).toEqual(plain.y.tf32);
});

test("leading axes are a batch, K may be any length, and W may be a Linear weight", async () => {
  const x = fileWith(
    "x.npy",
    npy(
      Float32Array.from({ length: 4 * 19 }, (_, index) => index % 19),
      [2, 2, 19],
    ),
  );
  const w = json([Array(19).fill(1), Array(19).fill(-2)]);
  expect((await matmul(x, w, "--transpose-w")).y.bf16).toMatchObject({
    shape: [2, 2, 2],
    values: Array(4).fill([171, -342]).flat(),
  });
  expect(await refusal(["matmul", x, w])).toMatch(/\(2, 2, 19\) and W has shape \(2, 19\).*fit with --transpose-w/s);
});

test("a transposed W that is read in several batches has each value in its place", async () => {
  const rows = 600;
  const columns = 500;
  const w = Float32Array.from({ length: rows * columns }, (_, index) => index % 251);
  const x = npy(new Float32Array(columns).fill(1, 7, 8));
  const { y } = await matmul(
    fileWith("x.npy", x),
    fileWith("w.npy", npy(w, [rows, columns])),
    "--transpose-w",
    "-f",
    "bf16",
  );
  expect(y.bf16.values).toEqual(Array.from({ length: rows }, (_, row) => (row * columns + 7) % 251));
});

test("a product too large for ten seconds is estimated from a sample of rows, and says so", async () => {
  expect(affordableRows(1, 1, 4, WORK_BUDGET)).toBeLessThan(2 ** 23);
  expect(affordableRows(512, 512, 4, WORK_BUDGET)).toBeGreaterThan(512);
  // The same product, with a 512th of the rows and of the time. Its one overflow is not missed.
  const x = fileWith("x.npy", npy(new Float32Array(2 ** 14).fill(1e6, 777, 778), [2 ** 14, 1]));
  const run = (options) => matmulCommand([x, json([[0.5]])], options, {}, WORK_BUDGET / 512);
  const result = await run({});
  expect(result.rowsComputed).toBeLessThan(2 ** 10);
  const text = [...terminalOf(viewOf(result), { width: 100, paint: NO_PAINT })].join("\n");
  expect(text).toMatch(/Estimated from a seeded sample of \d+ of X's 16,384 rows/);
  expect(text).toMatch(/FP16 +∞/);
  expect(await run({ all: true, formats: "fp16" })).toMatchObject({ sampled: false, rowsComputed: 2 ** 14 });
});

test("--shape given twice describes two raw operands, and a raw bias needs none", async () => {
  const raw = (...values) => fileWith("t.bin", Buffer.from(Float32Array.from(values).buffer));
  const words = [raw(1, 2, 3), raw(1, 2, 3, 4, 5, 6), "--dtype", "float32", "--bias", raw(100, 200)];
  const { y } = await matmul(...words, "--shape", "1,3", "--shape", "3,2");
  expect(y.fp16).toMatchObject({ shape: [1, 2], values: [122, 228] });
  const square = raw(1, 2, 3, 4);
  expect((await matmul(square, square, "--dtype", "float32", "--shape", "2,2")).y.fp16.values).toEqual([7, 10, 15, 22]);
});

test("the advice says when accumulation, and not the operands, is the trouble", async () => {
  const positive = ["x", "w"].map((part) => `fixtures/hardware/h100-fp8.npz::positive/${part}`);
  const words = [...positive, "-f", "fp8-e4m3:fast,fp8-e4m3,fp16:acc16,fp8-e5m2"];
  expect((await matmul(...words)).advice).toMatchObject({
    recommended: { cast: "fp8-e4m3" },
    failByAccumulation: ["fp8-e4m3:fast", "fp16:acc16"],
  });
  const { stdout } = await cli(["matmul", ...words]);
  expect(stdout).toContain("In FP8-E4M3:fast the trouble is accumulation, not the operands: 6.5e-2 against 0.");
  expect(stdout).toContain("In FP16:acc16 the trouble is accumulation, not the operands: they fit");
  expect((await matmul(...words, "--budget", "10%")).advice.recommended).toEqual({ cast: "fp8-e4m3:fast" });
  // Here the operands overflow, or are too coarse.
  for (const value of [70000, 1.0625])
    expect(
      (await matmul(json([[value]]), json([[1]]), "-f", "fp16:acc16,fp8-e4m3:fast")).advice.failByAccumulation,
    ).toEqual([]);
});

test.each([
  [[RECORDING, RECORDING], /holds 48 tensors, and X is one.*::normal\/x/s],
  [["fixtures/inputs/e5m2.npy", "fixtures/inputs/version-2.npy"], /holds Infinity at \[1\]/],
  [[`${RECORDING}::normal/x`, `${RECORDING}::normal/w`, "--bias", "fixtures/grads.npy"], /needs \(16,\)/],
  ...[
    "fp32",
    "mxfp8",
    "nvfp4",
    "fp8-e4m3fnuz",
    "e4m3",
    "fp16:per-row",
    "int8",
    "int4:group-32",
    "fp8-e4m3:group-32",
    "fp8-e4m3:block-128",
  ].map((cast) => [["x", "w", "-f", cast], new RegExp(`no tensor-core model for "${cast}"`)]),
  [["x", "w", "-f", "bf16", "--gpu", "v100"], /v100 tensor cores have no BF16.*a100, ada, h100 and b200 have it/s],
  [["x", "w", "-f", "fp8-e4m3", "--gpu", "a100"], /a100 tensor cores have no FP8, so "fp8-e4m3"/],
  [["x", "w", "--gpu", "rtx5090"], /no tensor-core model of the GPU "rtx5090".*v100, a100/s],
  [["x", "w", "-f", "fp8-e4m3:ftz:fsat"], /"fsat".*Did you mean fast/],
  [["x", "w", "-f", "fp16:fast"], /only FP8/],
  [["x", "w", "-f", "fp8-e4m3:acc16"], /only fp16/],
  [["x", "w", "--w-format", "fp8-e4m3"], /none is selected/],
  [["x", "w", "-f", "fp8-e4m3", "--w-format", "bf16"], /--w-format is fp8-e4m3 or fp8-e5m2/],
  [["x", "w", "--shape", "1", "--shape", "2", "--shape", "3"], /given 3 times/],
  [["x", "w", "-f", "bf16:acc16"], /only fp16/],
])("matmul %j is refused", async (words, message) => {
  expect(await refusal(["matmul", ...words])).toMatch(message);
});

test("a scale on X is not suggested for a W that is too small", async () => {
  const x = fileWith("x.npy", npy(noise(64, 0.1), [8, 8]));
  const w = fileWith("w.npy", npy(noise(64, 1e-6), [8, 8]));
  expect((await matmul(x, w)).advice.suggestedLog2Scale).toBeNull();
});

test("a sample does not choose FP16 sums that overflow in a row outside it", async () => {
  // Row 0 has the largest value, and row 777 the largest sum: 16 × 100 × 50.
  const x = new Float32Array(1000 * 16)
    .fill(1)
    .fill(100, 777 * 16, 778 * 16)
    .fill(200, 0, 1);
  const files = (scale) => [
    fileWith("x.npy", npy(x, [1000, 16])),
    fileWith("w.npy", npy(new Float32Array(16).fill(scale), [16, 1])),
  ];
  const run = (scale, all) => matmulCommand(files(scale), { formats: "fp16:acc16,fp16", all }, {}, 1);
  expect((await run(50, true)).casts["fp16:acc16"].overflow).toBe(1);
  expect((await run(50)).advice).toMatchObject({ recommended: { cast: "fp16" }, mayOverflow: ["fp16:acc16"] });
  expect((await run(1)).advice).toMatchObject({ recommended: { cast: "fp16:acc16" }, mayOverflow: [] });
});

test("a suggested scale leaves room for the largest output, though it be in the last of many rows", async () => {
  const x = new Float32Array(2 ** 17).fill(1e-7).fill(2 ** -14, -1);
  const files = [fileWith("x.npy", npy(x, [x.length, 1])), json([[2 ** 10]])];
  const { advice } = await matmulCommand(files, { formats: "fp16:acc16" }, {});
  // The last output is 2^-4, and is to stay 8 octaves below FP16's top one.
  expect(advice.suggestedLog2Scale).toBe(15 + 4 - 8);
});
