import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { Inputs } from "../../src/inputs/inputs.js";
import { contentsOf, fileWith, folderWith, npy, readJson } from "../support/files.js";
import { cli, refusal, scan } from "../support/product.js";

const FOLDER = "fixtures/pickled";
const bytesOf = (file) => readFileSync(`${FOLDER}/${file}`);
const gate = async (path, ...flags) => (await cli([path, "-f", "fp16", "--check", "--json", ...flags])).json;
const codesOf = ({ skipped }) => Object.fromEntries(skipped.map(({ name, code }) => [name, code]));

test.each(Object.entries(readJson("fixtures/expected/pickled.json")))(
  "%s is read as its writer meant it",
  async (file, expected) => {
    const { tensors } = await contentsOf(`${FOLDER}/${file}`);
    const measured = Object.entries(tensors).filter(([, { values }]) => values.length > 0);
    expect(Object.fromEntries(measured.map(([name, { shape, values }]) => [name, { shape, values }]))).toEqual(
      expected.tensors,
    );
    // What else a jagged tensor keeps differs between releases of PyTorch.
    const skipped = (await scan(`${FOLDER}/${file}`)).skipped.filter(
      ({ name, code }) =>
        code === "unread" || !(name.startsWith("jagged.") || code === "other-file" || code === "quantisation"),
    );
    expect(
      Object.fromEntries(skipped.map(({ name, code, bytes }) => [name, code === "unread" ? bytes : code])),
    ).toEqual(expected.skipped);
  },
);

test("a default Lightning checkpoint passes the gate, though a callback's score is Inf", async () => {
  const report = await gate(`${FOLDER}/lightning.ckpt`);
  expect(report.gate.passed).toBe(true);
  const score = report.skipped.find(({ name }) => name.endsWith("kth_value"));
  expect(score.code).toBe("bookkeeping");
});

test("the weights that a callback holds are measured, even one with a single value", async () => {
  const report = await gate(`${FOLDER}/lightning-callbacks.ckpt`);
  expect(report.gate.passed).toBe(true);
  expect(report.tensors.map(({ name }) => name)).toEqual(
    expect.arrayContaining(["state_dict.head.bias", "current_model_state.head.bias"]),
  );
  expect(report.skipped).toContainEqual(expect.objectContaining({ name: "MixedPrecision", lossScale: 1024 }));
  const averaged = JSON.stringify({ callbacks: { EMA: { "head.weight": [1, 2], "head.bias": [1e6], best: [1e9] } } });
  expect((await scan(fileWith("x.json", averaged))).total).toMatchObject({ count: 3, maxAbs: 1e6 });
});

test("a module is no bookkeeping for being called scaler, loops or scheduler", async () => {
  const state = { "scaler.mean": [1e6], "model.loops.0.gain": [1], "noise_scheduler.sigma": [1], "rng.weight": [1] };
  expect((await scan(fileWith("x.json", JSON.stringify(state)))).skipped).toEqual([]);
});

test("a Trainer's checkpoint passes the gate, and its scaler's scale is kept", async () => {
  // Adam's second moments do underflow in FP16.
  const report = await scan(`${FOLDER}/trainer`, { formats: "bf16", check: true });
  expect(report.gate.passed).toBe(true);
  expect(report.skipped.filter(({ code }) => code === "unread")).toEqual([]);
  expect(report.skipped).toContainEqual(expect.objectContaining({ name: "scaler", lossScale: 65536 }));
  const random = report.skipped.filter(({ file }) => file.endsWith("rng_state.pth"));
  expect(new Set(random.map(({ code }) => code))).toEqual(new Set(["bookkeeping"]));
});

test("a file of one rank's DTensors says that the other shards are elsewhere", async () => {
  expect((await contentsOf(`${FOLDER}/dtensor.pt`)).warnings).toEqual(["one-shard"]);
});

test.each(["twice.pt", "twice-legacy.pt", "twice.pkl", "twice.npz", "zip-then-legacy.pt"])(
  "%s is refused when its second save is cut",
  async (file) => {
    expect(await refusal([fileWith(file, bytesOf(file).subarray(0, -5))])).toMatch(/save 2 in .* is cut short/);
  },
);

test.each(["reused-pickler.pkl", "reused-pickler-keys.pkl"])("%s is refused, with the way out", async (file) => {
  expect(await refusal([`${FOLDER}/${file}`])).toMatch(/save 2 in .*Did one Pickler write several dumps/s);
});

test("a scale belongs to the weight of its own save", async () => {
  const ownersIn = async (path) => {
    const owners = [];
    for await (const { partOf } of (await Inputs.find([path], {})).entries()) if (partOf) owners.push(partOf);
    return owners;
  };
  const once = await ownersIn(`${FOLDER}/scaled.pt`);
  const twice = await ownersIn(fileWith("x.pt", Buffer.concat([bytesOf("scaled.pt"), bytesOf("scaled.pt")])));
  expect(once.length).toBeGreaterThan(0);
  expect(twice).toEqual([0, 1].flatMap((save) => once.map((name) => `${save}.${name}`)));
});

test("a save that was cut is refused, though a whole one follows it", async () => {
  const whole = readFileSync("fixtures/inputs/tied.pt");
  expect(await refusal([fileWith("x.pt", Buffer.concat([whole.subarray(0, -100), whole]))])).toContain("is cut short");
});

test("a tensor of one save can be picked, and an alias names its own save", async () => {
  expect((await scan(`${FOLDER}/twice.pt::1.a`)).total).toMatchObject({ count: 2, maxAbs: 1e6 });
  const tied = readFileSync("fixtures/inputs/tied.pt");
  expect((await contentsOf(fileWith("x.pt", Buffer.concat([tied, tied])))).skipped).toEqual({
    "0.head": "alias of 0.emb",
    "1.head": "alias of 1.emb",
  });
});

test.each(["tied.pt", "tied-legacy.pt", "protocol-4.pkl", "streamed.npz", "scalar.npy"])(
  "what follows %s is unread, unless it is padding",
  async (file) => {
    const tailOf = async (tail) => {
      const path = fileWith(file, Buffer.concat([readFileSync(`fixtures/inputs/${file}`), tail]));
      return (await scan(path)).skipped.find(({ name }) => name === "trailing-bytes");
    };
    expect(await tailOf(Buffer.from(Float32Array.of(1e6, 2).buffer))).toMatchObject({ code: "unread", bytes: 8 });
    expect(await tailOf(Buffer.alloc(100))).toMatchObject({ code: "not-floating" });
  },
);

test("an array that follows a pickle is read", async () => {
  const file = Buffer.concat([readFileSync("fixtures/inputs/long-text.pkl"), npy(Float32Array.of(1e6))]);
  expect((await scan(fileWith("x.pkl", file))).tensors).toMatchObject([{ name: "0" }, { name: "1", maxAbs: 1e6 }]);
});

test("Python floats that are not measured are unread, unless they are a checkpoint's history", async () => {
  expect(codesOf(await scan("fixtures/inputs/shared.pkl"))).toMatchObject({
    tuple: "unread",
    gaps: "unread",
    ids: "not-floating",
  });
  expect(codesOf(await scan("fixtures/inputs/unread.pt"))).toMatchObject({
    losses: "bookkeeping",
    meta: "not-floating",
  });
});

test("a torchao weight is cast as its values, and is its codes only with --as-stored", async () => {
  const output = `${folderWith()}/out.safetensors`;
  const input = `${FOLDER}/torchao.pt`;
  expect((await cli(["cast", input, "--include", "int8", "--allow-unread", "--to", "fp32", "-o", output])).status).toBe(
    0,
  );
  expect((await contentsOf(output)).tensors.int8).toEqual((await contentsOf(input)).tensors.int8);
  expect((await scan(`${input}::fp8`)).tensors).toMatchObject([{ quantised: "torchao FP8" }]);
  expect((await scan(input, { asStored: true, include: "fp8.qdata" })).total.maxAbs).toBe(448);
});

const BASE64 = Buffer.from(Float32Array.from({ length: 40 }, (_, index) => index / 7).buffer).toString("base64");

test.each(
  [
    [{ dilation: [70000, 1] }, "bookkeeping"],
    [{ eos_token_id: [151645, 151643] }, "bookkeeping"],
    [
      {
        vocab: [
          ["a", -1.5],
          ["b", -2],
        ],
      },
      "bookkeeping",
    ],
    [{ 5: 7, 9: 1 }, "not-floating"],
    [{ 5: 0.5, 9: 1 }, "unread"],
    [{ dims: [1], dataType: 1, rawData: "AAAAAA==" }, "unread"],
    [{ dims: [1], dataType: 7, rawData: "AAAAAAAAAAA=" }, "not-floating"],
    [{ dims: [1], int32Data: [15360], dataType: 10 }, "unread"],
    [{ dims: [1], int32Data: [15360], dataType: 6 }, "not-floating"],
    [{ shape: [1], data: "AACAPw==" }, "unread"],
    [{ shape: [1], dtype: "int32", data: "AQAAAA==" }, "not-floating"],
    [{ weights: BASE64 }, "unread"],
    [{ weights: BASE64.replace(/=+$/, "").repeat(400) }, "unread"],
    [{ weights: [BASE64] }, "unread"],
    [{ precompiled_charsmap: BASE64 }, undefined],
    [{ digest: "0f".repeat(100), gene: "ACGT".repeat(50) }, undefined],
    [{ padding: [0.5] }, undefined],
  ].map(([fields, code]) => [JSON.stringify(fields).slice(0, 60), code, fields]),
)("in JSON, %s is %s", async (_, code, fields) => {
  const { skipped } = await scan(fileWith("x.json", JSON.stringify({ w: [1], member: fields })));
  expect(skipped.map((entry) => entry.code)).toEqual(code ? [code] : []);
});
