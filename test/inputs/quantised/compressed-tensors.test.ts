import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { memorySource, readUpTo } from "../../../src/bytes/source.js";
import { contentsOf as storedIn } from "../../../src/read/safetensors.js";
import { readNumbers, readSteps } from "../../../src/tensor/values.js";
import { contentsOf, folderWith, withValues } from "../../support/files.js";
import { cli, refusal, scan } from "../../support/product.js";
import { storedTensors } from "../../support/writers.js";

const at = (path) => `fixtures/containers/quantised/${path}`;

/** One layer of a fixture, as `storedTensors` takes it, by leaf. */
function layerOf(fixture, layer) {
  const { tensors } = storedIn(memorySource(fixture, readFileSync(at(`${fixture}/model.safetensors`))));
  return Object.fromEntries(
    tensors
      .filter(({ name }) => name.startsWith(`${layer}.`))
      .map(({ name, typeName, shape, source }) => [
        name.split(".")[1],
        [typeName, shape, readUpTo(source, 0, source.size)],
      ]),
  );
}

function modelWith(layer, tensors, config = readFileSync(at("lut-b/config.json"))) {
  const named = Object.entries(tensors).map(([leaf, tensor]) => [`${layer}.${leaf}`, tensor]);
  const model = storedTensors({ ...Object.fromEntries(named), norm: ["F32", [1], Float32Array.of(1)] });
  return folderWith({ "model.safetensors": model, "config.json": config });
}

/** So many copies along the first axis, and along the second. */
function repeated([dtype, [rows, columns, ...rest], bytes], down, across) {
  const rowBytes = bytes.length / rows;
  const band = Array.from({ length: rows }, (_, row) =>
    Buffer.alloc(across * rowBytes, bytes.subarray(row * rowBytes, (row + 1) * rowBytes)),
  );
  return [
    dtype,
    [rows * down, columns * across, ...rest],
    Buffer.alloc(down * across * bytes.length, Buffer.concat(band)),
  ];
}

const ENLARGED = {
  "sparse-24-bitmask": ({ compressed, bitmask }, down, across) => ({
    compressed: repeated(compressed, down, across),
    bitmask: repeated(bitmask, down, across),
    shape: ["I64", [2], BigInt64Array.of(BigInt(3 * down), BigInt(64 * across))],
  }),
  "lut-b": (tensors, down, across) =>
    Object.fromEntries(Object.entries(tensors).map(([leaf, tensor]) => [leaf, repeated(tensor, down, across)])),
  "marlin-24": ({ weight_packed, meta, scale_packed }, down, across) => ({
    weight_packed: repeated(weight_packed, across, down),
    meta: repeated(meta, across, down),
    scale_packed: repeated(scale_packed, scale_packed[1][0] > 1 ? across : 1, down),
  }),
};

test.each([
  ["sparse-24-bitmask", "fp32", 3, 3701],
  ["lut-b", "blocks", 41, 91],
  ["marlin-24", "int8_rows", 2, 191],
  ["marlin-24", "int4_groups", 1, 171],
])("%s %s, repeated %i by %i times, is read in pieces", async (fixture, layer, down, across) => {
  const name = `${layer}.weight`;
  const { shape, values } = (await contentsOf(at(fixture))).tensors[name];
  const [rows, columns] = shape;
  const model = modelWith(layer, ENLARGED[fixture](layerOf(fixture, layer), down, across));
  const width = columns * across;
  const valueAt = (index) => values[(Math.floor(index / width) % rows) * columns + (index % columns)];
  await withValues(model, (tensors) => {
    for (const start of [5, rows * down * width - 140_007]) {
      const read = readNumbers(tensors[name], start, new Float64Array(140_007));
      expect(read.findIndex((value, index) => value !== valueAt(start + index))).toBe(-1);
    }
  });
});

test.each([
  ["sparse-24-bitmask", "fp32", 8, 1400],
  ["lut-b", "blocks", 64, 64],
  ["marlin-24", "int8_rows", 14, 13],
])("%s is decoded on the workers", async (fixture, layer, down, across) => {
  const name = `${layer}.weight`;
  const model = modelWith(layer, ENLARGED[fixture](layerOf(fixture, layer), down, across));
  const [large] = (await scan(model, { threads: 2, formats: "fp16", include: name })).tensors;
  const [small] = (await scan(at(fixture), { formats: "fp16", include: name })).tensors;
  expect(large).toMatchObject({ maxAbs: small.maxAbs, zeros: small.zeros * down * across });
  expect(large.rms / small.rms).toBeCloseTo(1, 4);
});

test("a report names each format, and a sparse weight keeps its dtype", async () => {
  const described = async (fixture, name) => {
    const [{ quantised, dtype, storedBytes }] = (await scan(at(fixture), { include: name })).tensors;
    return [quantised, dtype, storedBytes];
  };
  expect([
    await described("sparse-24-bitmask", "bf16.weight"),
    await described("sparse-24-bitmask", "fp8_tensor.weight"),
    await described("lut-b", "wide.weight"),
    await described("marlin-24", "int8_rows.weight"),
  ]).toEqual([
    ["compressed-tensors 2:4", "bfloat16", 6 * 9 * 2 + 6 * 3 + 16],
    ["compressed-tensors 2:4 FP8", "float32", 6 * 9 + 6 * 3 + 16 + 4],
    ["compressed-tensors LUT-B", "float32", 4 * (192 + 8 + 1)],
    ["compressed-tensors Marlin 2:4 INT8", "float32", 128 * (48 + 12 + 2)],
  ]);
  expect((await described("sparse-bitmask", "int8_rows.weight"))[0]).toBe("compressed-tensors sparse INT8");
});

test.each([
  ["sparse-bitmask", "fp32", undefined],
  ["sparse-24-bitmask", "fp32", undefined],
  ["sparse-24-bitmask", "bf16", "bfloat16"],
  ["sparse-24-bitmask", "int8_rows", "compressed-tensors 2:4 INT8"],
])("pruning alone does not make %s %s already narrow", async (fixture, layer, type) => {
  const { advice } = await scan(at(fixture), { include: [`${layer}.*`] });
  const finding = advice.findings.find(({ code }) => code === "already-narrow");
  expect(finding?.message.split(". ")[0]).toBe(type && `The values are already stored as ${type}`);
});

test.each([
  ["sparse-bitmask", "bf16"],
  ["sparse-24-bitmask", "int8_rows"],
  ["marlin-24", "int8_rows"],
])("cast writes the weights of %s, keeps %s as stored, and compare agrees", async (fixture, layer) => {
  const output = `${folderWith()}/out.safetensors`;
  await cli(["cast", at(fixture), "--to", "fp32", "--exclude", `${layer}.*`, "-o", output]);
  const { tensors, skipped } = await contentsOf(output, { asStored: true });
  const kept = Object.keys({ ...tensors, ...skipped }).filter((name) => name.startsWith(`${layer}.`));
  expect(kept.sort()).toEqual(
    Object.keys(layerOf(fixture, layer))
      .map((leaf) => `${layer}.${leaf}`)
      .sort(),
  );
  const { status, json } = await cli(["compare", output, at(fixture), "--exclude", "fp64.*", "--check", "--json"]);
  expect(status).toBe(0);
  expect(new Set(json.tensors.map(({ l2 }) => l2))).toEqual(new Set([0]));
});

test("a codebook's step is half the way between an entry's neighbours", () => {
  // In E4M3 these are 1, 2, 2, 4, 8, 16, 32 and 64. The indexes count from 0 to 7, and the scale is 2.
  const tensors = {
    weight_packed: ["U8", [1, 1, 3], Uint8Array.of(0b10001000, 0b11000110, 0b11111010)],
    weight_codebook: ["F8_E4M3", [1, 1, 8], Uint8Array.of(0x38, 0x40, 0x40, 0x48, 0x50, 0x58, 0x60, 0x68)],
    weight_scale: ["U8", [1, 1], Uint8Array.of(128)],
  };
  const config_groups = { all: { weights: { type: "codebook", block_structure: [2, 4] } } };
  return withValues(modelWith("a", tensors, JSON.stringify({ quantization_config: { config_groups } })), (weights) => {
    const steps = new Float32Array(8);
    readSteps(weights["a.weight"], 0, steps);
    expect([...steps]).toEqual([2, 3, 3, 6, 12, 24, 48, 64]);
  });
});

const withByte =
  (index, byte) =>
  ([dtype, shape, bytes]) => [dtype, shape, bytes.with(index, byte)];
const withShape =
  (...shape) =>
  ([dtype]) => [dtype, shape];

test.each([
  ["sparse-24-bitmask", "bf16", "bitmask", withByte(0, 0xff), "marks 58 values, and 54 are stored"],
  ["sparse-24-bitmask", "bf16", "bitmask", withByte(5, 0x80), "has a bit set past the end of row 1"],
  ["sparse-24-bitmask", "bf16", "bitmask", withShape(5, 3), "is (5, 3) of uint8, and should be (6, 3) of uint8"],
  ["sparse-24-bitmask", "fp8_rows", "shape", withByte(7, 0xff), "which is no shape"],
  ["sparse-bitmask", "bf16", "row_offsets", withByte(0, 3), "starts row 0 at value 3, and the bitmask at 0"],
  ["lut-b", "wide", "weight_scale", withByte(3, 0xff), "a scale that was never fitted"],
  ["lut-b", "wide", "weight_packed", withShape(2, 2, 191), "should be (2, 2, 192) of uint8"],
  ["lut-b", "wide", "weight_codebook", withShape(2, 1, 8), "should be (2, 2, 8) of float8_e4m3fn"],
  ["lut-b", "blocks", "weight_scale", withShape(3, 3), "should be (3, 3, 8) of uint8"],
  ["marlin-24", "int8_rows", "meta", withByte(0, 0), "does not give two places in order among four, in row 0"],
  ["marlin-24", "int8_rows", "meta", withShape(2, 256), "should be (3, 256) of int16"],
  ["marlin-24", "int8_rows", "weight_packed", withShape(1536), "should be a matrix"],
  ["marlin-24", "int4_groups", "scale_packed", withShape(2, 64), "should be (3, 64) of float16"],
  ["marlin-24", "int4_groups", "scale_packed", withShape(3, 60), "rows of 64 scales"],
])("%s %s with a damaged %s is refused (%#)", async (fixture, layer, leaf, damage, cause) => {
  const tensors = layerOf(fixture, layer);
  const message = await refusal([modelWith(layer, { ...tensors, [leaf]: damage(tensors[leaf]) })]);
  expect(message).toContain(`is damaged: "${layer}.${leaf}"`);
  expect(message).toContain(cause);
});

test.each([
  ["sparse-bitmask", "bf16", "bitmask", "no bitmask"],
  ["sparse-24-bitmask", "int8_rows", "weight_scale", "scales that were not found"],
  ["marlin-24", "int8_rows", "meta", "no meta"],
  ["lut-b", "wide", "config", "codebooks, whose tiles' shape no config gives for this layer"],
])("%s %s without its %s is unread", async (fixture, layer, lacking, reason) => {
  const { [lacking]: _, ...tensors } = layerOf(fixture, layer);
  const report = await scan(modelWith(layer, tensors, "{}"));
  expect(report.tensors.map(({ name }) => name)).toEqual(["norm"]);
  expect(report.skipped.filter(({ code }) => code === "unread")).toMatchObject([
    { reason: `quantised with ${reason}` },
  ]);
});

test("a short row of odd codes is unread where no version says how it is packed", async () => {
  const config = readFileSync(at("short-rows-0.17/config.json"), "utf8").replace('"version"', '"other"');
  const { skipped } = await scan(modelWith("int3", layerOf("short-rows-0.17", "int3"), config));
  expect(skipped.find(({ code }) => code === "unread").reason).toContain("width cannot be told");
});

test("integers that have a byte each are named by their stated width", async () => {
  const [{ quantised }] = (await scan(at("lut-b"), { include: "naive.weight" })).tensors;
  expect(quantised).toBe("compressed-tensors INT4");
});
