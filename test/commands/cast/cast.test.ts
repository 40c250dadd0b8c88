import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { rounder } from "../../../src/index.js";
import { ROUNDINGS } from "../../../src/numerics/casts.js";
import { contentsOf, fileWith, folderWith, npy, readJson, safetensors } from "../../support/files.js";
import { cli, noise, refusal, scan } from "../../support/product.js";
import { storedTensors } from "../../support/writers.js";

/** With the constants and second moments, which otherwise stay as stored. */
const EVERYTHING = ["--allow-unread", ...["*", "*running_var", "*exp_avg_sq"].map((glob) => `--include=${glob}`)];

async function cast(input, to, name, ...flags) {
  const folder = folderWith();
  const output = `${folder}/${name}`;
  return { folder, output, ...(await cli(["cast", input, "--to", to, "-o", output, ...flags])) };
}

const dtypesOf = ({ tensors }) => Object.fromEntries(Object.entries(tensors).map(([name, { dtype }]) => [name, dtype]));

test.each(readJson("fixtures/expected/written.json"))(
  "$input to $to$extension is the file that NumPy, safetensors and PyTorch confirmed",
  async ({ input, to, extension, sha256 }) => {
    const { output } = await cast(`fixtures/${input}`, to, `out${extension}`, ...EVERYTHING);
    expect(createHash("sha256").update(readFileSync(output)).digest("hex")).toBe(sha256);
  },
);

test("packing gives the scalar rounder's value for any bits and any behaviour", async () => {
  const folder = folderWith();
  const formats = fc.constantFrom("fp16", "bf16", "fp8-e4m3", "fp8-e5m2fnuz", "tf32");
  const patterns = fc.array(fc.tuple(fc.integer({ min: 0, max: 2 ** 20 - 1 }), fc.constantFrom(0, 1, 0xfff, 0x123)), {
    minLength: 300,
    maxLength: 300,
  });
  const property = fc.asyncProperty(
    formats,
    fc.constantFrom(...ROUNDINGS),
    fc.constantFrom("", ":ftz"),
    patterns,
    async (format, rounding, ftz, bits) => {
      const data = new Float32Array(Uint32Array.from(bits, ([high, low]) => (high << 12) | low).buffer);
      const to = `${format}:${rounding}:saturate${ftz}`;
      await cli(["cast", "-", "--to", to, "-o", `${folder}/x.safetensors`], { stdin: [npy(data)] });
      expect((await contentsOf(`${folder}/x.safetensors`)).tensors.stdin.values).toEqual([...data].map(rounder(to)));
    },
  );
  await fc.assert(property, { numRuns: 60 });
});

test("it ends with the bytes saved and the error", async () => {
  const { stdout, output } = await cast("fixtures/grads.npy", "bf16", "out.raw");
  expect(stdout).toMatch(/Saved 96.0 KiB of 192.0 KiB \(50.0%\), at an L2 error of 1.7e-3.\n/);
  expect(readFileSync(output)).toHaveLength(16384 * 3 * 2);
});

test.each(["tf32", "mxfp4", "nvfp4", "fp8-e4m3:per-row"])(
  "%s is written as float32 with the error that a scan gives, and the command says so",
  async (to) => {
    const input = "fixtures/expected/shapes.npz::fortran";
    const { stdout, output } = await cast(input, to, "out.npy");
    const before = (await contentsOf(input)).tensors.fortran;
    const after = (await contentsOf(output)).tensors.out;
    expect([after.dtype, after.shape, stdout]).toEqual([
      "float32",
      [40, 50],
      expect.stringContaining("written as float32"),
    ]);
    const l2 =
      Math.hypot(...after.values.map((value, index) => value - before.values[index])) / Math.hypot(...before.values);
    expect(l2 / (await scan(input, { formats: to })).total.casts[to].error.l2).toBeCloseTo(1, 5);
  },
);

test("it refuses with exit code 1 to make Inf of a finite value, and suggests :saturate", async () => {
  const refused = await cast("fixtures/inputs/fortran.npy", "fp16", "out.npy");
  expect([refused.status, readdirSync(refused.folder)]).toEqual([1, []]);
  expect(refused.stderr).toMatch(/fp16:saturate.*70000 at \[1, 0\]/s);
  const { output } = await cast("fixtures/inputs/fortran.npy", "fp16:saturate", "out.npy");
  expect((await contentsOf(output)).tensors.out.values).toEqual([1, 3, 5, 65504, 4, 6]);
});

test.each(["out.npy", "out.npz"])("a scaled value that float32 cannot hold leaves no %s", async (name) => {
  const { status, folder } = await cast(fileWith("x.json", "[1e300]"), "fp8-e4m3:per-tensor", name);
  expect([status, readdirSync(folder)]).toEqual([1, []]);
});

test("auto follows the plan without a loss scale", async () => {
  const input = fileWith(
    "m.safetensors",
    safetensors({ weight: noise(99, 1), "big.weight": noise(99, 1e6), grad: noise(99, 1e-7), exp_avg: noise(99, 1) }),
  );
  const { output } = await cast(input, "auto", "out.safetensors");
  expect(dtypesOf(await contentsOf(output))).toEqual({
    weight: "float16",
    "big.weight": "bfloat16",
    grad: "bfloat16",
    exp_avg: "float32",
  });
});

test("what is not selected is carried as stored, and a tied tensor under both names", async () => {
  const { output } = await cast("fixtures/inputs/stored.npz", "fp16", "out.npz", "--allow-unread", "--exclude", "a");
  expect(dtypesOf(await contentsOf(output))).toEqual({ a: "float32", "dir/b": "float16", none: "float16" });
  expect(dtypesOf(await contentsOf((await cast("fixtures/inputs/tied.pt", "bf16", "out.safetensors")).output))).toEqual(
    { emb: "bfloat16", head: "bfloat16" },
  );
});

test("what cannot be carried is named", async () => {
  const namesLeft = async (input, name) =>
    (await cast(input, "bf16", name, "--json", "--allow-unread")).json.notCarried.map((entry) => entry.name);
  expect(await namesLeft("fixtures/inputs/stored.npz", "out.safetensors")).toEqual(["words", "rows", "when", "wide"]);
  expect(await namesLeft("fixtures/inputs/dtypes.safetensors", "out.npz")).toEqual(["packed", "__metadata__.format"]);
});

test("it refuses several tensors for a file of one, a repeated name, and its own input", async () => {
  const folder = folderWith({ "in/a/x.npy": npy(Float32Array.of(1)), "in/b/x.npy": npy(Float32Array.of(2)) });
  const refusalFor = (input, name) => refusal(["cast", input, "--to", "bf16", "-o", `${folder}/${name}`]);
  expect(await refusalFor("fixtures/inputs/stored.npz", "out.npy")).toMatch(/can hold one tensor.*FILE::NAME/s);
  expect(await refusalFor(`${folder}/in`, "out.npz")).toContain("cannot hold a name twice");
  expect(await refusalFor(`${folder}/in/a/x.npy`, "in/a/x.npy")).toContain("also an input");
  expect(await refusalFor(fileWith("x.json", '{"../up": [1]}'), "out.npz")).toContain("a zip cannot hold the name");
  expect(readdirSync(folder)).toEqual(["in"]);
});

test("auto keeps a tensor as stored where a cast would save nothing", async () => {
  const { output } = await cast("fixtures/inputs/bfloat16.npy", "auto", "out.safetensors");
  expect(dtypesOf(await contentsOf(output))).toEqual({ bfloat16: "bfloat16" });
});

test("it warns of what the error does not show", async () => {
  const folder = folderWith({
    "model.safetensors": safetensors({ mask: [0, -Infinity] }),
    "optimizer.bin": safetensors({ exp_avg_sq: [1e-9] }),
  });
  const { stderr } = await cast(folder, "fp8-e4m3", "out.safetensors");
  expect(stderr).toMatch(/second moments would become zero.*1 Inf in "mask" become NaN.*all go into the one output/s);
});

test("a filter applies to each name of a tied tensor", async () => {
  const { output } = await cast("fixtures/inputs/tied.pt", "bf16", "out.safetensors", "--exclude", "head");
  expect(dtypesOf(await contentsOf(output))).toEqual({ emb: "bfloat16", head: "float32" });
});

test("a filter that names only a tensor with no narrower type has matched", async () => {
  const input = folderWith({
    "z.npy": readFileSync("fixtures/inputs/complex64.npy"),
    "n.npy": npy(Int32Array.of(1)),
    "w.npy": npy(Float32Array.of(1)),
  });
  const { json } = await cast(
    input,
    "bf16",
    "out.npz",
    "--json",
    ...["z", "n", "q"].map((name) => `--exclude=${name}`),
  );
  const unmatched = json.warnings.filter(({ code }) => code === "filter-unmatched");
  expect(unmatched.map(({ message }) => message)).toEqual(['--exclude "q" matches no tensor.']);
});

test("auto chooses no cast that would spoil a mask", async () => {
  const input = fileWith("m.safetensors", safetensors({ mask: [0, -Infinity], ones: [1] }));
  const { output } = await cast(input, "auto", "out.safetensors", "-f", "fp8-e4m3,mxfp4,bf16");
  expect(dtypesOf(await contentsOf(output))).toEqual({ mask: "bfloat16", ones: "float8_e4m3fn" });
});

test("it says why there is nothing to cast, and when float32 cannot hold a scaled result", async () => {
  expect((await cast("fixtures/inputs/complex64.npy", "bf16", "out.npy")).stderr).toContain(
    "complex64, which has no narrower type",
  );
  expect((await cast("fixtures/inputs/stored.npz", "bf16", "out.npz", "--include", "none?")).stderr).toContain(
    "the filters select no tensor",
  );
  expect((await cast(fileWith("x.json", "[1e-200]"), "fp8-e4m3:per-tensor", "out.npy")).stderr).toContain(
    "below the range of float32",
  );
});

test("when every float tensor is empty, it names what it passed over", async () => {
  const input = fileWith("x.safetensors", storedTensors({ w: ["F32", [0, 4]], i: ["I32", [2]] }));
  expect((await cast(input, "bf16", "out.safetensors")).stderr).toContain("Passed over: i (int32)");
});
