import { existsSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { parseGpu } from "../../../src/commands/matmul/gpus.js";
import { recipesOf } from "../../../src/commands/matmul/recipes.js";
import { tensorCore } from "../../../src/commands/matmul/tensor-core.js";
import { contentsOf, fileWith, folderWith, OUTSIDE } from "../../support/files.js";
import { cli } from "../../support/product.js";

const CUBLAS = "fixtures/hardware/h100-cublas.npz";
const FP8 = "fixtures/hardware/h100-fp8.npz";
const PUBLISHED = `${OUTSIDE}/published/tensor-cores.npz`;
const json = (value) => fileWith("t.json", JSON.stringify(value));
const operandsOf = (recording, name) => [`${recording}::${name}/x`, `${recording}::${name}/w`];

async function matmul(...words) {
  const save = `${folderWith()}/y.npz`;
  const { json: result } = await cli(["matmul", ...words, "--json", "--save", save]);
  return { ...result, y: (await contentsOf(save)).tensors };
}

describe("every output that an H100 gave is reproduced bit for bit", async () => {
  const cublas = (await contentsOf(CUBLAS)).tensors;
  const fp8 = (await contentsOf(FP8)).tensors;
  const outputsOf = (recorded) => Object.keys(recorded).filter((name) => name.includes("/y/"));

  test.each(outputsOf(cublas))("%s", async (output) => {
    const [name, , id] = output.split("/");
    expect((await matmul(...operandsOf(CUBLAS, name), "-f", id)).y[id]).toEqual(cublas[output]);
  });

  test.each(outputsOf(fp8))("%s, in FP8", async (output) => {
    const [name, , way] = output.split("/");
    const format = name === "gradient" ? "fp8-e5m2" : "fp8-e4m3";
    const id = way === "fast" ? `${format}:fast` : format;
    const { y, casts, warnings } = await matmul(...operandsOf(FP8, name), "-f", id, "--w-format", "fp8-e4m3");
    expect(y[id]).toEqual(fp8[output]);
    expect([...casts[id].unconfirmed, ...warnings]).toEqual([]);
  });
});

test.skipIf(!existsSync(PUBLISHED))("so is every published set, FP8 with an FP16 accumulator aside", async () => {
  const { tensors } = await contentsOf(PUBLISHED);
  const sets = Object.keys(tensors)
    .filter((name) => name.endsWith("/d") && !/e\dm\d-acc16/.test(name))
    .map((name) => name.slice(0, -2));
  expect(sets).toHaveLength(22);
  for (const set of sets) {
    const [gpu, type] = set.split("/");
    const formats = type.replace("-", ":").replace(/^e\dm\d$/, "fp8-$&:fast");
    const [recipe] = recipesOf({ gpu: parseGpu(gpu), formats, behaviour: {} });
    const [a, b, c, d] = ["a", "b", "c", "d"].map((part) => tensors[`${set}/${part}`].values);
    const k = a.length / d.length;
    const outputs = [];
    // Each sum has its own a and b, so they are the diagonals of small products.
    const n = 50;
    for (let first = 0; first < d.length; first += n) {
      const w = Float64Array.from({ length: k * n }, (_, at) => b[(first + (at % n)) * k + Math.floor(at / n)]);
      const core = tensorCore({ w, bias: Float64Array.from(c.slice(first, first + n)), xAmax: 0, scale: 1 }, recipe);
      for (let row = first; row < first + n; row++) {
        core.multiply(Float64Array.from(a.slice(row * k, (row + 1) * k)));
        outputs.push(core.outputs[row - first]);
      }
    }
    expect(outputs, set).toEqual(d);
  }
});

test.each([
  ["v100", 4, 23],
  ["a100", 8, 24],
  ["ada", 8, 24],
  ["h100", 16, 25],
  ["b200", 16, 25],
])("%s adds %d FP16 products at once, and keeps %d bits of them", async (gpu, group, bits) => {
  // 2^20 and -2^20 cancel. A small term after them survives if it is large enough, or in the next group.
  const withSmall = (at, small) =>
    Array.from({ length: 17 }, (_, index) => [1024, -1024][index] ?? (index === at ? small : 0));
  const kept = 2 ** (10 - bits);
  const x = [withSmall(group - 1, kept), withSmall(group - 1, kept / 2), withSmall(group, kept / 2)];
  const { y, model } = await matmul(json(x), json(Array(17).fill([1024])), "--gpu", gpu);
  expect(model).toBe(gpu);
  expect(y.fp16.values).toEqual([1024 * kept, 0, 512 * kept]);
});

test("an output does not depend on how many others there are", async () => {
  const { tensors } = await contentsOf(CUBLAS);
  const tiled = (rows) => rows.map((row) => [...row, ...row, ...row, ...row]);
  const rowsOf = ({ values }) =>
    Array.from({ length: values.length / 16 }, (_, row) => values.slice(16 * row, 16 * row + 16));
  const { y } = await matmul(`${CUBLAS}::wide/x`, json(tiled(rowsOf(tensors["wide/w"]))), "-f", "tf32");
  expect(y.tf32.values).toEqual(tiled(rowsOf(tensors["wide/y/tf32"])).flat());
});

test("a card names its generation, and a cast that it lacks is left out of the defaults", async () => {
  expect(["L40S", "NVIDIA GeForce RTX 4090", "h200"].map((card) => parseGpu(card).name)).toEqual([
    "ada",
    "ada",
    "h100",
  ]);
  const { casts } = await matmul(json([[1]]), json([[1]]), "--gpu", "v100");
  expect(Object.keys(casts)).toEqual(["fp16:acc16", "fp16"]);
});

test.each([
  ["h100", "fp16:acc16", 2 ** -12, []],
  ["a100", "fp16:acc16", 2 ** -12, ["lowest-exponent"]],
  ["a100", "fp16:acc16", 2 ** -10, []],
  ["a100", "bf16", 2 ** -70, ["lowest-exponent"]],
  ["a100", "bf16", 0, []],
  ["ada", "fp8-e4m3", 1, ["promotion"]],
  ["ada", "fp8-e4m3:fast", 1, []],
  ["h100", "fp8-e4m3:per-row", 1, ["epilogue"]],
  ["b200", "tf32", 1, ["tf32-group"]],
  ["b200", "fp8-e4m3:fast", 1, ["fp8"]],
])("on %s, %s of %d squared is marked as unconfirmed in %j", async (gpu, id, value, parts) => {
  const words = [json([[value]]), json([[value]]), "--gpu", gpu, "-f", id];
  expect((await matmul(...words)).casts[id].unconfirmed).toEqual(parts);
  expect((await cli(["matmul", ...words])).stdout.includes("* Not confirmed by a recording")).toBe(parts.length > 0);
});

describe("a scaled FP8 product", () => {
  test.each(["", ":fast"])("has a scale for each row of X and each output, and then the bias (%j)", async (fast) => {
    // Each row and column is exact in E4M3 under its own scale. Under a shared one, the small ones vanish.
    const x = json([
      [448 * 2 ** 20, 2 ** 26],
      [448, -64],
    ]);
    const w = json([
      [448, 2 ** -24],
      [32, 448 * 2 ** -30],
    ]);
    const [perRow, perTensor] = ["per-row", "per-tensor"].map((scaling) => `fp8-e4m3:${scaling}${fast}`);
    const { y } = await matmul(x, w, "--bias", json([0, 3]), "-f", `${perRow},${perTensor}`, "--scale", "4");
    expect(y[perRow].values).toEqual([(448 * 448 + 2048) * 2 ** 20, 56 + 3, 448 * 448 - 2048, 3]);
    expect(y[perTensor].values).toEqual([(448 * 448 + 2048) * 2 ** 20, 3, 0, 3]);
  });

  test("does not overflow where an unscaled one does, and keeps a row of zeros", async () => {
    const operands = [json([[896], [0]]), json([[448, 0]])];
    expect((await cli(["matmul", ...operands, "-f", "fp8-e4m3"])).stdout).toContain("Give FP8 a scale");
    const { y } = await matmul(...operands, "-f", "fp8-e4m3:per-row");
    expect(y["fp8-e4m3:per-row"].values).toEqual([896 * 448, 0, 0, 0]);
  });
});

test("--w-format changes W in the FP8 casts alone, and two E5M2 operands get a warning", async () => {
  const words = [json([[1024]]), json([[1.125]]), "-f", "fp8-e5m2,fp16"];
  expect(await matmul(...words)).toMatchObject({
    y: { "fp8-e5m2": { values: [1024] } },
    warnings: [{ code: "e5m2-by-e5m2" }],
  });
  expect(await matmul(...words, "--w-format", "float8_e4m3fn")).toMatchObject({
    y: { "fp8-e5m2": { values: [1152] }, fp16: { values: [1152] } },
    wFormat: "fp8-e4m3",
    warnings: [],
  });
});
