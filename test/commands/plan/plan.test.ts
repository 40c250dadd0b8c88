import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { fileWith, folderWith, hasOutside, npy, OUTSIDE, readJson } from "../../support/files.js";
import { cli, noise, refusal } from "../../support/product.js";
import { storedTensors } from "../../support/writers.js";

const CHECKPOINT = "fixtures/optimizers/trainer/checkpoint-5";
const GRADIENTS = ["--gradients", "fixtures/optimizers/trainer/gradients.safetensors"];
const EXPECTED = readJson("fixtures/expected/plan.json");

const planOf = async (...words) => (await cli(["plan", ...words, "--json"])).json;
const plannedIn = ({ tensors }) => tensors.filter(({ kept }) => !kept);
const byName = ({ tensors }, field) => Object.fromEntries(tensors.map((tensor) => [tensor.name, tensor[field]]));
const sum = (items, amountOf) => items.reduce((total, item) => total + amountOf(item), 0);

/** Two rows of 16. */
const matrix = (size, seed = 1) => [0, 1].map((row) => [...noise(16, size, 2 * seed + row)]);
const filled = (value, columns = 16) => [0, 1].map(() => Array(columns).fill(value));
const jsonFile = (name, tensors) => fileWith(name, JSON.stringify(tensors).replaceAll("null", "NaN"));
const inputsOf = (weights, ...batches) => [
  jsonFile("model.json", weights),
  ...batches.flatMap((batch) => ["--gradients", jsonFile("gradients.json", batch)]),
];

test.each([
  ["adam", [CHECKPOINT]],
  ["adam", [`${CHECKPOINT}/model.safetensors`]],
  ["gradients", [CHECKPOINT, ...GRADIENTS]],
])("the damages from %s are NumPy's, for %j", async (source, words) => {
  const plan = await planOf(...words);
  expect(plan).toMatchObject({ importance: { source }, bits: null, damage: null });
  expect(
    plannedIn(plan)
      .map(({ name }) => name)
      .sort(),
  ).toEqual(Object.keys(EXPECTED[source]).sort());
  for (const { name, damage } of plannedIn(plan))
    for (const [id, share] of Object.entries(EXPECTED[source][name]))
      expect(damage[id] / share, name).toBeCloseTo(1, 4);
});

test.each([4.5, 5, 7.3, 16, 32])("a plan for %d bits keeps to them, row scales included, and adds up", async (bits) => {
  const plan = await planOf(CHECKPOINT, ...GRADIENTS, "--bits", String(bits));
  const planned = plannedIn(plan);
  const bitsOf = ({ cast, shape }) => ({ nvfp4: 4.5, "fp8-e4m3:per-row": 8 + 32 / shape[1], bf16: 16 })[cast];
  const allBits = sum(planned, (tensor) => tensor.count * bitsOf(tensor));
  expect(plan.bits).toBeCloseTo(allBits / sum(planned, ({ count }) => count), 12);
  expect(plan.bits).toBeLessThanOrEqual(bits);
  expect(plan.bits).toBeGreaterThan(Math.min(bits, 16) - 0.25);
  expect(plan.damage).toBeCloseTo(
    sum(planned, ({ cast, damage }) => damage[cast]),
    12,
  );
  expect(plan.bytes).toBe(allBits / 8 + 5 * 16 * 4);
  expect(plan.frontier[0]).toEqual({ bits: 4.5, damage: 1 });
});

function rankCorrelation(left, right) {
  const [leftRanks, rightRanks] = [left, right].map((values) =>
    values.map((value) => values.filter((other) => other < value).length),
  );
  const squares = sum([...left.keys()], (index) => (leftRanks[index] - rightRanks[index]) ** 2);
  return 1 - (6 * squares) / (left.length ** 3 - left.length);
}

/** The least sum of real divergences within a budget, by dynamic programming, with FP8 counted at a bare 8 bits. */
function bestDivergence(tensors, divergenceOf, bits) {
  let best = new Map([[0, 0]]);
  for (const tensor of tensors) {
    const next = new Map();
    for (const [used, divergence] of best) {
      for (const [cast, width] of Object.entries({ nvfp4: 4.5, "fp8-e4m3:per-row": 8, bf16: 16 })) {
        const size = used + width * tensor.count;
        next.set(size, Math.min(next.get(size) ?? Infinity, divergence + divergenceOf(tensor, cast)));
      }
    }
    best = next;
  }
  const budget = bits * sum(tensors, ({ count }) => count);
  return Math.min(...[...best].filter(([used]) => used <= budget).map(([, divergence]) => divergence));
}

const LLAMA = `${OUTSIDE}/samples/small-llama`;

test.skipIf(!hasOutside).each([
  ["Adam's state", []],
  ["one batch's gradients", ["--gradients", `${LLAMA}/weight-grads.safetensors`]],
])("%s ranks a small Llama's real divergences, and plans nearly as well as they do", async (_, words) => {
  const { alone } = readJson(`${LLAMA}/divergence.json`);
  const divergenceOf = ({ name }, cast) => (cast === "bf16" ? 0 : alone[cast][name.replace(/^model\./, "")]);
  for (const bits of [5, 6, 7]) {
    const planned = plannedIn(await planOf(`${LLAMA}/checkpoint.pt`, ...words, "--bits", String(bits)));
    const real = planned.map((tensor) => divergenceOf(tensor, "nvfp4"));
    expect(
      rankCorrelation(
        planned.map(({ damage }) => damage.nvfp4),
        real,
      ),
    ).toBeGreaterThanOrEqual(0.95);
    const best = bestDivergence(planned, divergenceOf, bits);
    expect(sum(planned, (tensor) => divergenceOf(tensor, tensor.cast)) / best).toBeLessThanOrEqual(1.15);
  }
});

test("the bits go to the tensor with the large gradient, though the errors are the same", async () => {
  const inputs = inputsOf({ dull: matrix(1), keen: matrix(1) }, { dull: filled(1), keen: filled(3) });
  const plan = await planOf(...inputs, "--bits", "7.5");
  expect(byName(plan, "cast")).toEqual({ dull: "nvfp4", keen: "fp8-e4m3:per-row" });
  expect(plan.tensors[1].damage.nvfp4).toBeCloseTo(0.9, 6);
});

test("batches are averaged as squares, and one that lacks a tensor counts as zero for it", async () => {
  const batches = [{ "grads.a": filled(1), "grads.b": filled(2) }, { "module.a.grad": filled(-3) }];
  const plan = await planOf(...inputsOf({ "state_dict.a": matrix(1), "state_dict.b": matrix(1) }, ...batches));
  expect(plan.tensors[0].damage.nvfp4).toBeCloseTo(10 / 14, 6);
});

test("gradients that are saved in the checkpoint are not taken for weights, nor the weights for them", async () => {
  const file = jsonFile("both.json", { model: { a: matrix(1), b: matrix(1) }, grads: { a: filled(1), b: filled(2) } });
  const { tensors } = await planOf(file, "--gradients", file);
  expect(tensors.map(({ damage }) => damage.nvfp4)).toEqual([expect.closeTo(0.2, 6), expect.closeTo(0.8, 6)]);
});

test("a module with gradient in its name is a weight like any other", async () => {
  const tensors = { "image_gradient.weight": matrix(1), "fc.weight": matrix(1) };
  expect(plannedIn(await planOf(...inputsOf(tensors, tensors)))).toHaveLength(2);
});

test("what is not planned is listed with why, and is outside the average", async () => {
  const weights = {
    w: matrix(1),
    bias: [1, 2],
    freqs_cis: matrix(1),
    out: matrix(1),
    frozen: matrix(1),
    unused: matrix(1),
    huge: filled(1e6),
  };
  const gradients = {
    w: filled(1),
    bias: [1, 1],
    freqs_cis: filled(1),
    out: filled(1),
    unused: filled(0),
    huge: filled(1),
  };
  const plan = await planOf(...inputsOf(weights, gradients), "-f", "fp16", "--bits", "16", "--exclude", "out");
  expect(byName(plan, "kept")).toEqual({
    bias: "vector",
    freqs_cis: "constant",
    out: "excluded",
    frozen: "no-gradient",
    unused: "zero-gradient",
    huge: "overflow",
  });
  expect(plan.tensors.filter(({ cast }) => cast !== null).map(({ name }) => name)).toEqual(["w"]);
  expect(plan.warnings.map(({ code }) => code)).toEqual(["no-gradient", "zero-gradient"]);
  expect(plan.bits).toBe(16);
});

test("a cast that overflows is no candidate, even where that costs bits", async () => {
  const inputs = inputsOf({ small: matrix(1), large: matrix(1e4) }, { small: filled(1), large: filled(1e-9) });
  const words = [...inputs, "-f", "fp8-e4m3,bf16", "--bits"];
  expect(byName(await planOf(...words, "12"), "cast")).toEqual({ small: "fp8-e4m3", large: "bf16" });
  expect(await refusal(["plan", ...words, "11"])).toContain(
    "the narrowest plan for these tensors, which takes 12 bits",
  );
});

test("for compressed-tensors, fused projections share a cast at every size, and embeddings stay", async () => {
  for (const bits of ["5", "6", "7", "9"]) {
    const plan = await planOf(CHECKPOINT, ...GRADIENTS, "--for", "compressed-tensors", "--bits", bits);
    const castOf = (layer, module) => byName(plan, "cast")[`model.layers.${layer}.${module}_proj.weight`];
    for (const layer of [0, 1]) {
      expect([castOf(layer, "self_attn.k"), castOf(layer, "self_attn.v")]).toEqual(
        Array(2).fill(castOf(layer, "self_attn.q")),
      );
      expect(castOf(layer, "mlp.up")).toBe(castOf(layer, "mlp.gate"));
    }
    expect(byName(plan, "kept")).toMatchObject({
      "model.embed_tokens.weight": "embedding",
      "lm_head.weight": "head",
    });
  }
});

test("for compressed-tensors, rows that are no whole number of blocks cannot take NVFP4", async () => {
  const tensors = { "fc1.weight": filled(1), "fc2.weight": filled(1, 24) };
  const words = [...inputsOf(tensors, tensors), "--for", "compressed-tensors", "--unverified"];
  expect(Object.keys((await planOf(...words)).tensors[1].damage)).toEqual(["fp8-e4m3:per-row", "bf16"]);
  expect((await planOf(...words, "-f", "nvfp4")).tensors[1].kept).toBe("shape");
});

test("an expert that no token reached takes the cast of the others", async () => {
  const names = ["mlp.experts.0.w2.weight", "mlp.experts.1.w2.weight", "o_proj.weight"];
  const named = (values) => Object.fromEntries(names.map((name, index) => [name, values[index]]));
  const inputs = inputsOf(named([matrix(1), matrix(1), matrix(1)]), named([filled(1), filled(0), filled(1)]));
  const { tensors } = await planOf(...inputs, "--for", "compressed-tensors", "--unverified", "--bits", "16");
  expect(tensors.map(({ cast }) => cast)).toEqual(["int8", "int8", "bf16"]);
});

test("by default a mixture's experts all get one cast that loads, and only --unverified with -f plans them apart", async () => {
  const names = ["h.0.experts.0.w2.weight", "h.1.experts.0.w2.weight", "h.0.o_proj.weight"];
  const named = (valuesOf) => Object.fromEntries(names.map((name, index) => [name, valuesOf(index)]));
  const weights = named(() => [[...noise(32, 1, 1)], [...noise(32, 1, 2)]]);
  const gradients = named((index) => filled([100, 1, 0.01][index], 32));
  const words = [...inputsOf(weights, gradients), "--for", "compressed-tensors", "--unverified", "--bits"];
  const outcome = async (...more) => {
    const { tensors, warnings } = await planOf(...words, ...more);
    return [...tensors.map(({ cast }) => cast), ...warnings.map(({ code }) => code)];
  };
  const fp8 = "fp8-e4m3:per-row";
  expect(await outcome("4.5")).toEqual(["int4:group-32", "int4:group-32", "nvfp4"]);
  expect(await outcome("6")).toEqual(["int4:group-32", "int4:group-32", fp8]);
  expect(await outcome("16")).toEqual(["int8", "int8", "bf16"]);
  expect(await outcome("6", "-f", `nvfp4,${fp8}`)).toEqual([fp8, "nvfp4", "nvfp4"]);
});

test("gradients of experts that transformers has joined get the way to save them apart", async () => {
  const weights = { "h.experts.0.w2.weight": matrix(1), "o_proj.weight": matrix(1) };
  const gradients = { "h.experts.down_proj": [filled(1)], "o_proj.weight": filled(1) };
  const { warnings } = await planOf(...inputsOf(weights, gradients));
  expect(warnings).toMatchObject([{ code: "no-gradient", message: expect.stringContaining("model.save_pretrained") }]);
});

test("a complex matrix stays as stored, since cast could not narrow it", async () => {
  const fileOf = (size) =>
    fileWith(
      "m.safetensors",
      storedTensors({ w: ["F32", [2, 16], noise(32, size)], z: ["C64", [2, 16], noise(64, size)] }),
    );
  const plan = await planOf(fileOf(1), "--gradients", fileOf(2), "--bits", "16");
  expect(byName(plan, "kept")).toEqual({ z: "complex" });
});

test.each([
  ["no importance", [{ w: filled(1) }], [], /no Adam state.*loss\.backward\(\).*torch\.save/s],
  ["a NaN gradient", [{ w: filled(1) }, { w: filled(NaN) }], [], /the gradient of "w", in .* has 32 NaN or Inf values/],
  ["a NaN weight", [{ w: filled(NaN) }, { w: filled(1) }], [], /"w" in .* has 32 NaN or Inf values.*--exclude/s],
  ["only zero gradients", [{ w: filled(1) }, { w: filled(0) }], [], /nothing to plan.*an all-zero gradient \(1\)/],
  ["other names", [{ w: filled(1) }, { v: filled(1) }], [], /no gradient has a weight's name/],
  ["another shape", [{ w: filled(1) }, { w: filled(1, 8) }], [], /"w" has shape \(2, 16\), and .* has \(2, 8\)/],
  ["only vectors", [{ w: [1, 2] }, { w: [1, 2] }], [], /nothing to plan.*vectors \(1\)/],
  ["too few bits", [{ w: filled(1) }], ["--bits", "4"], /--bits 4 is below the narrowest cast, nvfp4, which takes 4.5/],
  [
    "a cast that the target cannot hold",
    [{ w: filled(1) }],
    ["--for", "compressed-tensors", "-f", "tf32"],
    /cannot hold TF32/,
  ],
  ["an unknown target", [{ w: filled(1) }], ["--for", "gguf"], /unknown --for "gguf"/],
])("%s is refused", async (_, tensors, words, message) => {
  expect(await refusal(["plan", ...inputsOf(...tensors), ...words])).toMatch(message);
});

test("the weights are not their own gradients, and no output replaces the gradients", async () => {
  const [weights, flag, gradients] = inputsOf({ w: matrix(1) }, { w: filled(1) });
  expect(await refusal(["plan", weights, flag, weights])).toContain("names the weights themselves");
  await refusal(["plan", weights, flag, gradients, "-o", gradients]);
  expect(readJson(gradients)).toEqual({ w: filled(1) });
});

test("the terminal folds the layers that stay wide", async () => {
  const layers = (valuesOf) =>
    Object.fromEntries([0, 1, 2, 3].map((layer) => [`layers.${layer}.fc.weight`, valuesOf(layer)]));
  const inputs = inputsOf(
    layers(() => matrix(1)),
    layers((layer) => filled(layer > 0 ? 9 : 1)),
  );
  const { stdout } = await cli(["plan", ...inputs, "--bits", "9"], { env: { COLUMNS: "80" } });
  expect(stdout).toMatch(/layers\.\{1-3\}\.fc +FP8-E4M3:per-row/);
  expect(Math.max(...stdout.split("\n").map(({ length }) => length))).toBeLessThanOrEqual(80);
});

test("-o writes a page with the chosen point and a cell for each tensor, and in each file a name stays text", async () => {
  const named = (values) => ({ "h.0.<img>": values, "h.1.<img>": values, head: values });
  const [json, html, markdown] = ["p.json", "p.html", "p.md"].map((name) => join(folderWith(), name));
  await cli([
    "plan",
    ...inputsOf(named(matrix(1)), named(filled(1))),
    "--bits",
    "16",
    "-o",
    json,
    "-o",
    html,
    "-o",
    markdown,
  ]);
  const [page] = readFileSync(html, "utf8").split('<script type="module">');
  expect(readJson(json).bits).toBe(16);
  expect(page.match(/<circle class="chosen"/g)).toHaveLength(1);
  expect(page.match(/<td class="shade-\d wide"/g)).toHaveLength(3);
  expect(page + readFileSync(markdown, "utf8")).not.toMatch(/<img|NaN|undefined/);
});

test("neither --threads nor the order of storage changes a damage", async () => {
  const shape = [2100, 2016];
  const weights = new Float32Array(shape[0] * shape[1]).map((_, index) => ((index * 7919) % 1009) / 1013 - 0.5);
  const transposed = weights.map((_, index) => weights[(index % shape[0]) * shape[1] + Math.floor(index / shape[0])]);
  const words = [fileWith("w.npy", npy(weights, shape)), "--gradients"];
  const plain = await planOf(...words, fileWith("g.npy", npy(weights, shape)), "--threads", "1");
  const shared = await planOf(...words, fileWith("g.npy", npy(transposed, shape, { fortran: true })), "--threads", "3");
  expect(shared.tensors).toEqual(plain.tensors);
});

test.each([
  ["--bits", "5.5"],
  ["--size", "13.5kB"],
])("each size that a plan for %s %s lists, its own too, is what that value gives", async (...limit) => {
  const words = [CHECKPOINT, ...GRADIENTS, "--for", "compressed-tensors"];
  const plan = await planOf(...words, ...limit);
  expect(plan.sizes.filter(({ chosen }) => chosen)).toMatchObject([{ bits: plan.bits, damage: plan.damage }]);
  expect(plan.sizes.length).toBeGreaterThan(4);
  for (const { flag, value, bits, bytes, damage } of plan.sizes)
    expect(await planOf(...words, flag, value)).toMatchObject({ bits, bytes, damage });
});

test("--size holds the whole file that cast writes, and one below the smallest plan is exit 1", async () => {
  const words = ["plan", CHECKPOINT, ...GRADIENTS, "--for", "compressed-tensors", "--json", "--size"];
  const [saved, small] = ["plan.json", "small/"].map((name) => join(folderWith(), name));
  const { json: plan } = await cli([...words, "13KiB", "-o", saved]);
  const { json: written } = await cli(["cast", CHECKPOINT, "--plan", saved, "-o", small, "--json"]);
  expect(plan.bytes).toBe(written.writtenBytes);
  expect(plan.damage).toBeLessThan(1);
  expect(readFileSync(join(small, "model.safetensors")).length).toBeLessThanOrEqual(13 * 1024);
  expect(await cli([...words, "1kB"])).toMatchObject({ status: 1, json: { bits: 4.5, gate: { passed: false } } });
});

test("a --size that holds the smallest plan's values, and not its file, is exit 1", async () => {
  const words = ["plan", CHECKPOINT, ...GRADIENTS, "--for", "compressed-tensors", "--json", "--size"];
  const [saved, small] = ["plan.json", "small/"].map((name) => join(folderWith(), name));
  await cli([...words, "1", "-o", saved]);
  await cli(["cast", CHECKPOINT, "--plan", saved, "-o", small]);
  const { length } = readFileSync(join(small, "model.safetensors"));
  expect((await cli([...words, String(length)])).status).toBe(0);
  expect(await cli([...words, String(length - 1)])).toMatchObject({
    status: 1,
    json: { gate: { violations: [{ found: length }] } },
  });
});

test("on short rows a scale for each row costs more than a scale for each block, and the baseline follows", async () => {
  const inputs = inputsOf({ w: [[...noise(32, 1)]] }, { w: [Array(32).fill(1)] });
  const words = [...inputs, "-f", "mxfp8,fp8-e4m3:per-row", "--bits", "9"];
  expect((await planOf(...words)).casts).toEqual([
    { id: "mxfp8", bitsPerValue: 8 + 8 / 32 },
    { id: "fp8-e4m3:per-row", bitsPerValue: 8 + 32 / 32 },
  ]);
  expect((await cli(["plan", ...words])).stdout).toContain("of what MXFP8 everywhere does");
});
