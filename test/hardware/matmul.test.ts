import { expect, test } from "vitest";
import { contentsOf, fileWith, folderWith, npy } from "../support/files.js";
import { cli, noise, refusal } from "../support/product.js";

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
  const [x, w] = [
    fileWith(
      "x.npy",
      npy(
        Float32Array.from({ length: 4 * 19 }, (_, index) => index % 19),
        [2, 2, 19],
      ),
    ),
    json([Array(19).fill(1), Array(19).fill(-2)]),
  ];
  expect((await matmul(x, w, "--transpose-w")).y.bf16).toMatchObject({
    shape: [2, 2, 2],
    values: Array(4).fill([171, -342]).flat(),
  });
  expect(await refusal(["matmul", x, w])).toMatch(/\(2, 2, 19\) and W has shape \(2, 19\).*fit with --transpose-w/s);
});

test("a product too large for ten seconds is estimated from a sample of rows, and says so", {
  timeout: 300_000,
}, async () => {
  const [x, w] = [
    fileWith("x.npy", npy(new Float32Array(2 ** 23).fill(1e6, 777, 778), [2 ** 23, 1])),
    fileWith("w.npy", npy(noise(1, 1), [1, 1])),
  ];
  const { stdout } = await cli(["matmul", x, w]);
  expect(stdout).toMatch(/Estimated from a seeded sample of [\d,]+ of X's 8,388,608 rows/);
  expect(stdout).toMatch(/FP16 +∞/);
});

test.each([
  [[RECORDING, RECORDING], /holds 48 tensors, and X is one.*::normal\/x/s],
  [["fixtures/inputs/e5m2.npy", "fixtures/inputs/version-2.npy"], /holds Infinity at \[1\]/],
  [[`${RECORDING}::normal/x`, `${RECORDING}::normal/w`, "--bias", "fixtures/grads.npy"], /needs \(16,\)/],
  [["x", "w", "-f", "fp8-e4m3"], /no tensor-core model/],
  [["x", "w", "-f", "bf16:acc16"], /only fp16/],
])("matmul %j is refused", async (words, message) => {
  expect(await refusal(["matmul", ...words])).toMatch(message);
});

test("a scale on X is not suggested for a W that is too small", async () => {
  const [x, w] = [fileWith("x.npy", npy(noise(64, 0.1), [8, 8])), fileWith("w.npy", npy(noise(64, 1e-6), [8, 8]))];
  expect((await matmul(x, w)).advice.suggestedLog2Scale).toBeNull();
});
