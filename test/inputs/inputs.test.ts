import { existsSync, readFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { memorySource } from "../../src/bytes/source.js";
import { FLOAT64, findDtype } from "../../src/tensor/dtypes.js";
import { readValues } from "../../src/tensor/values.js";
import { contentsOf, fileWith, hasOutside, npy, OUTSIDE, readJson } from "../support/files.js";
import { cli, expectStats, refusal, scan } from "../support/product.js";
import { bytesOf, npyHeader, safetensorsHeader } from "../support/writers.js";

test.each(Object.entries(readJson("fixtures/expected/inputs.json")))(
  "%s is read as its writer meant it",
  async (file, expected) => {
    const { tensors, skipped } = await contentsOf(`fixtures/inputs/${file}`, expected.options);
    for (const tensor of Object.values(expected.tensors)) tensor.values = tensor.values.map(Number);
    expect(tensors).toEqual(expected.tensors);
    expect(skipped).toEqual(
      Object.fromEntries(
        Object.entries(expected.skipped).map(([name, reason]) => [name, expect.stringContaining(reason)]),
      ),
    );
  },
);

test("nothing in a pickle is executed", async () => {
  expect(readFileSync("fixtures/inputs/objects.pt", "latin1")).toContain("touch executed");
  await scan("fixtures/inputs/objects.pt");
  expect(existsSync("executed")).toBe(false);
});

test("a sparse tensor is said to be skipped, and not shown as clean", async () => {
  expect((await cli(["fixtures/inputs/unread.pt"])).stdout).toMatch(/Skipped 5: sparse \(2\)/);
});

test("a tied tensor that is left out under one name is scanned under the other", async () => {
  expect((await scan("fixtures/inputs/tied.pt::head")).total.count).toBe(4);
  const twice = fileWith(
    "twice.pkl",
    Buffer.from("\x80\x02}(U\x01a]q\x00G\x3f\xf8\0\0\0\0\0\0aU\x01bh\x00u.", "latin1"),
  );
  expect((await scan(twice, { exclude: "a" })).tensors).toMatchObject([{ name: "b", maxAbs: 1.5 }]);
});

test("a filter reaches into a dict inside an NPZ", async () => {
  expect((await scan("fixtures/inputs/dict-inside.npz", { include: "grads.f*" })).total.count).toBe(6);
});

test.each([
  ["{'descr': '<f4', 'fortran_order': False, 'shape': ()}", 1],
  ["{'descr': '<f4', 'fortran_order': False, 'shape': (1L, 2L), }", 2],
  ['{"shape": (2, ), "fortran_order": False, "descr": "=f4"}', 2],
  ["{'descr': '<f4', 'fortran_order': False, 'shape': (0, 3)}", 0],
])("the NPY header %s holds %d values", async (fields, count) => {
  const { tensors } = await contentsOf(fileWith("x.npy", Buffer.concat([npyHeader(fields), Buffer.alloc(4 * count)])));
  expect(tensors.x.values).toHaveLength(count);
});

test("unaligned data is read correctly", async () => {
  const data = bytesOf(Float32Array.of(1.5, -2));
  const npyFile = Buffer.concat([
    npyHeader("{'descr': '<f4', 'fortran_order': False, 'shape': (2,)}".padEnd(71)),
    data,
  ]);
  const json = '{"x":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}';
  expect([npyFile.length - 8, json.length]).toEqual([82, 54]);
  for (const file of [npyFile, Buffer.concat([safetensorsHeader(json), data])]) {
    expect((await contentsOf(fileWith("x.bin", file))).tensors.x.values).toEqual([1.5, -2]);
  }
});

test("V2 is bfloat16 with a warning, f1 is E5M2, and V1 needs --dtype", async () => {
  const v2 = await contentsOf(fileWith("x.npy", npy(Uint8Array.of(0xc0, 0x3f, 0x20, 0xc1), [2], { descr: "<V2" })));
  expect(v2).toMatchObject({ tensors: { x: { values: [1.5, -10] } }, warnings: ["void-as-bfloat16"] });
  expect((await contentsOf(fileWith("x.npy", npy(Uint8Array.of(0x3e, 0x7c))))).tensors.x.values).toEqual([
    1.5,
    Infinity,
  ]);
  expect(await refusal(["fixtures/inputs/float8_e4m3fn.npy"])).toContain("--dtype");
});

test("--dtype must have the stored size, and is no way to choose a format", async () => {
  expect(await refusal(["fixtures/inputs/int64.npy", "--dtype", "bf16"])).toMatch(/takes 2 bytes a value.*int64/);
  expect((await cli(["fixtures/grads.npy", "--dtype", "fp16"])).stderr).toMatch(/--dtype changes nothing.*use -f/);
});

test("a raw dump is read even if it starts like JSON or a pickle", async () => {
  for (const start of [0x5b, 0x0280]) {
    const path = fileWith("dump.bin", bytesOf(Uint16Array.of(start, 0x3c01, 0x9234, 0x00ff)));
    expect((await scan(path, { dtype: "fp16" })).total.count).toBe(4);
  }
});

test("bytes that are not read are warned of", async () => {
  expect(
    (await contentsOf(fileWith("x.npy", Buffer.concat([npy(Float32Array.of(1)), Buffer.from("more")])))).warnings,
  ).toEqual(["trailing-bytes"]);
  expect((await contentsOf("fixtures/inputs/dump.bin", { dtype: "fp16", shape: "3" })).warnings).toEqual([
    "trailing-bytes",
  ]);
});

test("any range of any view is read in logical order", () => {
  const axes = fc.array(fc.tuple(fc.integer({ min: 1, max: 7 }), fc.constantFrom(0, 1, 2, 5, 49, 3000, 40000)), {
    minLength: 1,
    maxLength: 4,
  });
  const stored = Float64Array.from({ length: 1_000_000 }, (_, index) => index);
  const narrow = Uint16Array.from(stored);
  const property = fc.property(axes, fc.nat(), fc.nat(), fc.boolean(), (pairs, first, second, wide) => {
    const shape = pairs.map(([size]) => size);
    const strides = pairs.map(([, stride]) => stride);
    const places = pairs.reduce(
      (outer, [size, stride]) => outer.flatMap((at) => Array.from({ length: size }, (_, index) => at + index * stride)),
      [0],
    );
    const [data, dtype] = wide ? [stored, FLOAT64] : [narrow, findDtype("name", "uint16")];
    const start = first % places.length;
    const into = new data.constructor(1 + (second % (places.length - start)));
    readValues({ dtype, shape, strides, source: memorySource("x", bytesOf(data)) }, start, bytesOf(into));
    expect([...into]).toEqual(places.slice(start, start + into.length).map((place) => data[place]));
  });
  fc.assert(property, { numRuns: 300 });
});

describe.skipIf(!hasOutside)("files that others wrote", () => {
  const expected = hasOutside ? readJson(`${OUTSIDE}/public/expected.json`) : { none: "" };

  test.each(Object.entries(expected))("%s", async (file, total) => {
    const path = `${OUTSIDE}/public/${file}`;
    if (typeof total === "string") expect(await refusal([path])).toContain("no floating-point values");
    else expectStats((await scan(path)).total, total);
  });

  test.each([
    ["char-gpt", 90],
    ["neural-field", 18],
    ["digits-cnn", 24],
  ])("the %s checkpoint has %d tensors", async (model, count) => {
    expect((await scan(`${OUTSIDE}/samples/${model}/checkpoint.pt`)).tensors).toHaveLength(count);
  });
});

test("a shared dict that is left out under one name is scanned under the other", async () => {
  const path = "fixtures/inputs/shared.pkl";
  expect((await scan(path, { exclude: "model.*" })).tensors.map(({ name }) => name)).toEqual(["ema.w"]);
  expect((await scan(`${path}::ema.w`)).total.maxAbs).toBe(70000);
});
