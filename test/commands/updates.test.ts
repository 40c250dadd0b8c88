import { expect, test } from "vitest";
import { fileWith, hasOutside, OUTSIDE, readJson, safetensors } from "../support/files.js";
import { cli, refusal } from "../support/product.js";

const expected = readJson("fixtures/expected/updates.json");
const training = (name) => `fixtures/training/${name}.pt`;
const totalOf = async (...words) => (await cli(["updates", ...words, "-f", "fp16,bf16", "--json"])).json.total.casts;

test.skipIf(!hasOutside)("a character transformer loses 94.7% of its updates in BF16 and 63.7% in FP16", async () => {
  const { bf16, fp16 } = await totalOf(`${OUTSIDE}/samples/char-gpt/checkpoint.pt`);
  expect([bf16, fp16].map(({ lost, updates }) => ((100 * lost) / updates).toFixed(1))).toEqual(["94.7", "63.7"]);
});

test("two checkpoints give the counts that PyTorch does", async () => {
  expect(await totalOf(training("before"), training("after"))).toEqual(expected.difference);
});

test.each(["in-order", "grouped", "named"])(
  "Adam's state gives the step that PyTorch took, with its parameters %s",
  async (name) => {
    expect(await totalOf(training(name))).toEqual(expected.adam);
  },
);

test("state that fits two pairings is refused, until --exclude settles it", async () => {
  expect(await refusal(["updates", training("ambiguous")])).toMatch(
    /could belong to "model.0.weight" or "model.3.weight".*--exclude/s,
  );
  const { json } = await cli(["updates", training("ambiguous"), "--exclude", "model.[01].*", "--json"]);
  expect(json.tensors.map(({ name }) => name)).toEqual([
    "model.3.weight",
    "model.3.bias",
    "model.4.weight",
    "model.4.bias",
  ]);
});

test("a high share comes with what to do, and a low one does not", async () => {
  expect((await cli(["updates", training("in-order")])).stdout).toMatch(
    /master weights.*Kahan summation or stochastic rounding/,
  );
  expect((await cli(["updates", training("in-order"), "--lr", "1000"])).stdout).toContain("Few updates are lost");
});

test("only updates that are not zero count, and what has no partner is listed", async () => {
  const [before, after] = [
    fileWith("a.json", '{"w": [1, 1, 1, NaN], "old": [1]}'),
    fileWith("b.json", '{"w": [1, 1.001, 1.1, 1], "new": [1]}'),
  ];
  expect((await cli(["updates", before, after, "--json"])).json).toMatchObject({
    total: { casts: { fp16: { updates: 2, lost: 0 }, bf16: { updates: 2, lost: 1 } } },
    skipped: [{ name: "old" }, { name: "new" }],
    warnings: [{ code: "non-finite-input" }],
  });
});

test.each([
  [[training("before")], /no Adam state/],
  [[training("before"), training("after"), "--lr", "1"], /--lr is for one checkpoint/],
  [[training("before"), "fixtures/inputs/stored.npz"], /no weight in common/],
  [["fixtures/grads.npy", "fixtures/inputs/scalar.npy"], /shape \(16384, 3\) in .* and \(\) in/],
  [[training("in-order"), "-f", "mxfp4"], /scaled cast/],
])("updates %j is refused", async (words, message) => {
  expect(await refusal(["updates", ...words])).toMatch(message);
});

test("weights from safetensors, which loses their order, pair only if their shapes settle it", async () => {
  const state = { exp_avg: [1, 1], exp_avg_sq: [1, 1] };
  const words = (weights, ...states) => {
    const tensors = states.flatMap((moments, index) =>
      Object.entries(moments).map(([key, values]) => [`state.${index}.${key}`, values]),
    );
    return [
      "updates",
      fileWith("c.safetensors", safetensors({ ...weights, ...Object.fromEntries(tensors) })),
      "--lr",
      "1e-3",
    ];
  };
  expect(await refusal(words({ k: [1, 2], q: [3, 4] }, state, state))).toContain("does not keep the order");
  const { json } = await cli([
    ...words({ bias: [1], weight: [3, 4] }, state, { exp_avg: [0], exp_avg_sq: [1] }),
    "--json",
  ]);
  expect(json.tensors.map(({ name, casts }) => [name, casts.bf16.updates])).toEqual([
    ["bias", 0],
    ["weight", 2],
  ]);
});

test("a weight is not taken for optimizer state by a word in its name", async () => {
  const step = (value) =>
    fileWith("c.json", JSON.stringify({ "momentum_encoder.w": [value], w: [value], optimizer: { state: [[value]] } }));
  const { json } = await cli(["updates", step(1), step(2), "--json"]);
  expect(json).toMatchObject({
    tensors: [{ name: "momentum_encoder.w" }, { name: "w" }],
    skipped: [{ reason: "optimizer state" }],
  });
});
