import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { fileWith, folderWith, hasOutside, npy, OUTSIDE, readJson, safetensors } from "../../support/files.js";
import { cli, refusal } from "../../support/product.js";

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
  const before = fileWith("a.json", '{"w": [1, 1, 1, NaN], "old": [1]}');
  const after = fileWith("b.json", '{"w": [1, 1.001, 1.1, 1], "new": [1]}');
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

const TAKEN = readJson("fixtures/expected/optimizers.json");
const optimizers = (name) => `fixtures/optimizers/${name}`;
const updatesOf = async (...words) => (await cli(["updates", ...words, "--json"])).json;
const inBf16 = ({ tensors }) => Object.fromEntries(tensors.map(({ name, casts }) => [name, casts.bf16]));
const codesOf = ({ warnings }) => warnings.map(({ code }) => code);

test.each(["", "/model.safetensors"])("a Trainer's folder%s pairs as it was trained, and says how", async (file) => {
  const result = await updatesOf(optimizers(`trainer/checkpoint-5${file}`));
  const taken = Object.entries(TAKEN["trainer/checkpoint-5"]);
  expect(inBf16(result)).toEqual(Object.fromEntries(taken.filter(([name]) => !name.includes("norm"))));
  const leftOut = result.skipped.filter(({ code }) => code === "ambiguous").map(({ name }) => name);
  expect(leftOut.sort()).toEqual(taken.flatMap(([name]) => (name.includes("norm") ? name : [])).sort());
  expect(codesOf(result)).toEqual(["paired-by-usual-order"]);
});

test("state that fits no order of the weights beside it says what to save", async () => {
  const folder = folderWith({
    "model.safetensors": safetensors({ a: [1, 2], b: [3, 4] }),
    "optimizer.pt": readFileSync(optimizers("trainer/checkpoint-5/optimizer.pt")),
  });
  expect(await refusal(["updates", folder])).toMatch(/no usual order.*named_parameters/s);
});

test("a folder of several checkpoints is refused", async () => {
  const state = readFileSync(training("in-order"));
  expect(await refusal(["updates", folderWith({ "a.pt": state, "b.pt": state })])).toContain(
    "one checkpoint at a time",
  );
});

test.each([
  ["radam-early.pt", "RAdam"],
  ["radam.pt", "RAdam"],
  ["dtensor.pt", "Adam"],
])("%s gives the step that PyTorch's %s took", async (file, optimizer) => {
  const result = await updatesOf(optimizers(file));
  expect(inBf16(result)).toEqual(TAKEN[file]);
  expect(result.optimizers).toEqual([optimizer]);
});

test("Optax's state, which tells neither its optimizer nor its settings, is taken for Adam's, and that is said", async () => {
  const result = await updatesOf(optimizers("optax.msgpack"), "--lr", "2e-3");
  expect(inBf16(result)).toEqual(TAKEN["optax.msgpack"]);
  expect(result.assumed.join()).toContain("Adam's step is assumed");
  expect(codesOf(result)).toEqual(["adam-settings-assumed"]);
});

test("NAdam's step cannot be made from its state", async () => {
  expect(await refusal(["updates", optimizers("nadam.pt")])).toMatch(/NAdam.*last gradient.*two checkpoints/s);
});

test.each([
  ["checkpoint-500/w.json", {}, "checkpoint-1000/w.json", {}, "500 steps"],
  [
    "a.safetensors",
    { "optimizer.state.0.step": [7] },
    "b.safetensors",
    { "optimizer.state.0.step": [507] },
    "500 steps",
  ],
  ["epoch=1.json", {}, "epoch=2.json", {}, "1 epoch"],
])("%s is known to be far from the later checkpoint", async (early, earlyState, late, lateState, apart) => {
  const save = (file, tensors) =>
    fileWith(file, file.endsWith(".json") ? JSON.stringify(tensors) : safetensors(tensors));
  const files = [save(early, { w: [1, 1], ...earlyState }), save(late, { w: [2, 2], ...lateState })];
  const { stdout } = await cli(["updates", ...files]);
  expect(stdout.replace(/\s+/g, " ")).toContain(
    `Cannot tell how many updates are lost: the checkpoints are ${apart} apart`,
  );
});

test("consecutive steps give no warning, and what was assumed is always said", async () => {
  const { stdout, stderr } = await cli([
    "updates",
    fileWith("step-9.json", "[1, 1]"),
    fileWith("step-10.json", "[2, 2]"),
  ]);
  expect(stderr).toBe("");
  expect(stdout).toContain("taken as one update");
});

test("a weight past a format's range is an overflow, and neither lost nor kept", async () => {
  const files = [fileWith("a.json", "[1e5, 65000, 1e5, 1]"), fileWith("b.json", "[2e5, 66000, 1e5, 2]")];
  expect((await updatesOf(...files, "-f", "fp16,fp8-e4m3,fp16:saturate,bf16")).total.casts).toEqual({
    fp16: { updates: 3, lost: 0, overflow: 2 },
    "fp8-e4m3": { updates: 3, lost: 0, overflow: 2 },
    "fp16:saturate": { updates: 3, lost: 0, overflow: 2 },
    bf16: { updates: 3, lost: 0 },
  });
  expect((await cli(["updates", ...files])).stdout).toContain(
    "Weights overflow, before or after their update: 2 in FP16",
  );
});

test("what cannot be read is in the headline and a warning", async () => {
  const { stdout, stderr } = await cli(["updates", "fixtures/inputs/unread.pt", "fixtures/inputs/unread.pt"]);
  expect(stdout).toMatch(/Some of the input could not be read/);
  expect(stderr).toContain("some data could not be read");
});

test("--threads changes nothing, over several spans and a transposed checkpoint", async () => {
  const shape = [2100, 2001];
  const weights = new Float32Array(shape[0] * shape[1]).map((_, index) => 1 + (index % 1009) / 1024);
  const transposed = weights.map(
    (_, index) => weights[(index % shape[0]) * shape[1] + Math.floor(index / shape[0])] + 2 ** -9,
  );
  const files = [fileWith("a.npy", npy(weights, shape)), fileWith("b.npy", npy(transposed, shape, { fortran: true }))];
  for (const threads of ["1", "3"]) {
    expect((await updatesOf(...files, "-f", "fp16,bf16", "--threads", threads)).total.casts).toEqual({
      fp16: { updates: weights.length, lost: 0 },
      bf16: { updates: weights.length, lost: weights.length },
    });
  }
});

const REAL = readJson("fixtures/expected/pairs.json");
const pair = (...names) => names.map((name) => `fixtures/pairs/${name}`);
const limitsOf = async (...words) => (await updatesOf(...words, "--check")).gate.violations.map(({ limit }) => limit);

test.each([
  ["bf16", pair("bf16-step9.pt", "bf16-step10.pt")],
  ["fp32", pair("fp32-step500.pt", "fp32-step1000.pt")],
])("where the change of %s weights is no step, Adam's state gives the one that was taken", async (run, files) => {
  const { source, total, cannotTell } = await updatesOf(...files);
  expect([source, cannotTell]).toEqual(["adam", undefined]);
  expect(total.casts.bf16.lost / total.count).toBeCloseTo(REAL[run].lostInLastStep, 2);
});

test.each(["bf16", "widened-bf16"])("two %s checkpoints without state tell only what did not move", async (run) => {
  const files = pair(`${run}-step9.safetensors`, `${run}-step10.safetensors`);
  const { cannotTell, total } = await updatesOf(...files, "--one-update");
  expect(cannotTell.code).toBe("already-narrow");
  expect(total.unmoved / total.count).toBe(REAL.bf16.lostInLastStep);
  const { stdout, status } = await cli(["updates", ...files, "--check"]);
  expect(stdout).toMatch(/Cannot tell.*%\s+of\s+the\s+weights\s+did\s+not\s+move/s);
  expect(status).toBe(1);
});

test("checkpoints 500 steps apart do not pass, though little of their change is lost", async () => {
  expect(await limitsOf(...pair("fp32-step500.safetensors", "fp32-step1000.safetensors"))).toEqual(["cannotTell"]);
});

test("a BF16 base and its merge in FP32 are counted", async () => {
  const result = await updatesOf(...pair("bf16-step9.safetensors", "fp32-step500.safetensors"), "--one-update");
  expect([result.source, result.cannotTell]).toEqual(["difference", undefined]);
});

test("state that gives no step is named as the cause", async () => {
  const later = fileWith("step-500.pt", readFileSync(optimizers("nadam.pt")));
  const earlier = fileWith("step-1.pt", readFileSync(optimizers("nadam.pt")));
  expect((await updatesOf(earlier, later)).cannotTell.stateFault).toContain("NAdam");
});

test.each([
  ["[1, 1]", "[Infinity, Infinity]"],
  ["[NaN, 0]", "[NaN, 0]"],
])("from %s to %s there is no finite update, which is refused", async (before, after) => {
  expect(await refusal(["updates", fileWith("a.json", before), fileWith("b.json", after)])).toContain("NaN or Inf");
});

test.each([
  [4, []],
  [5, ["lostUpdates"]],
])("--check with %d of 100 updates lost breaks %j", async (lost, limits) => {
  const later = new Float32Array(100).fill(1.5).fill(1.001, 0, lost);
  const files = [fileWith("step-1.npy", npy(new Float32Array(100).fill(1))), fileWith("step-2.npy", npy(later))];
  expect(await limitsOf(...files, "-f", "bf16")).toEqual(limits);
  expect((await cli(["updates", ...files, "-f", "bf16", "--check"])).status).toBe(limits.length);
});

test.each([
  ['{"w": [2, 2], "v": [2]}', [], ["cannotTell"]],
  ['{"w": [2, 2], "v": [2]}', ["--one-update"], []],
  ['{"w": [1, 1], "v": [1]}', ["--one-update"], ["cannotTell"]],
  ['{"w": [2, NaN], "v": [2]}', ["--one-update"], ["nonFinite"]],
  ['{"w": [2, 1e5], "v": [2]}', ["--one-update"], ["overflow"]],
  ['{"w": [2, 2], "u": [2]}', ["--one-update"], ["missing"]],
])("--check on a change to %s with %j breaks %j", async (later, flags, limits) => {
  const files = [fileWith("a.json", '{"w": [1, 1], "v": [1]}'), fileWith("b.json", later)];
  expect(await limitsOf(...files, ...flags)).toEqual(limits);
});

test("--check fails on unread data, unless it is allowed", async () => {
  const files = ["fixtures/inputs/unread.pt", "fixtures/inputs/unread.pt"];
  expect(await limitsOf(...files)).toContain("unread");
  expect(await limitsOf(...files, "--allow-unread")).not.toContain("unread");
});

test("--check does not pass where the norms that were left out could turn it", async () => {
  const words = [optimizers("trainer/checkpoint-5"), "--lr", "1"];
  expect(await limitsOf(...words)).toEqual([]);
  expect(await limitsOf(...words, "--include", "{*norm*,*.0.*k_proj*}")).toEqual(["cannotTell"]);
});

test("moments are not weights, whatever their tree is called", async () => {
  const step = (value) =>
    fileWith("c.safetensors", safetensors({ "params.w": [value], "optim.mu.w": [value], "optim.nu.w": [value] }));
  const { tensors } = await updatesOf(step(1), step(2), "--one-update");
  expect(tensors.map(({ name }) => name)).toEqual(["params.w"]);
});

test("the table folds repeated layers, and has the matrices before the norms", async () => {
  const counts = readJson("fixtures/expected/optimizers.json")["trainer/checkpoint-5"];
  const [first, second] = [0, 1].map((layer) => counts[`model.layers.${layer}.mlp.up_proj.weight`]);
  const share = ((100 * (first.lost + second.lost)) / 1024).toFixed(1);
  const { stdout } = await cli(["updates", "fixtures/optimizers/trainer/checkpoint-5", "-f", "bf16"]);
  expect(stdout.replace(/ +/g, " ")).toContain(`model.layers.{0-1}.mlp.up_proj.weight 1,024 ${share}%`);
  expect(stdout).toMatch(/\n {2}Tensor .*\n.*mlp/);
});
