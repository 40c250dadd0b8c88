import { readFileSync, symlinkSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { fileWith, folderWith, npy, safetensors } from "../../support/files.js";
import { cli, refusal, scan } from "../../support/product.js";

const ONE = npy(Float32Array.of(1));
const LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n";
const filesOf = ({ tensors }, folder) => tensors.map(({ file }) => file.slice(folder.length + 1));

test("a folder gives its tensor files in code point order, through links, and lists the rest", async () => {
  const folder = folderWith({
    "b.npy": ONE,
    "😀.npy": ONE,
    "ｚ.npy": ONE,
    "A/x.npy.gz": gzipSync(ONE),
    "notes.txt": "hello",
    "w.json": "[1]",
    ".cache/y.npy": ONE,
  });
  symlinkSync(fileWith("blob", ONE), `${folder}/linked.npy`);
  symlinkSync(folder, `${folder}/A/loop`);
  const report = await scan(folder);
  expect(filesOf(report, folder)).toEqual(["A/x.npy.gz", "b.npy", "linked.npy", "ｚ.npy", "😀.npy"]);
  expect(report.skipped.map(({ name }) => name)).toEqual([".cache", "loop", "notes.txt", "w.json"]);
});

test("a folder with no binary file gives its JSON, but not a saved report", async () => {
  const folder = folderWith({ "w.json": "[1]", "config.json": '{"layers": 2}' });
  await scan(folder, { output: `${folder}/report.json` });
  expect(await scan(folder)).toMatchObject({
    tensors: [{ name: "w" }],
    skipped: [{ name: "config.json" }, { name: "report.json" }],
  });
});

test("a model's counts come from its data, not from its index", async () => {
  expect((await scan("fixtures/inputs/sharded/model.safetensors.index.json")).total.count).toBe(30);
});

test("a missing shard is an error, also when the folder is scanned", async () => {
  const index = JSON.stringify({ weight_map: { a: "one.safetensors", b: "two.safetensors" } });
  const folder = folderWith({ "model.safetensors.index.json": index, "one.safetensors": safetensors({ a: [1] }) });
  expect(await refusal([folder])).toMatch(/"two.safetensors".* is missing/);
});

test("a glob is expanded, unless a file has that very name", async () => {
  const folder = folderWith({ "a1.npy": ONE, "a2.npy": ONE, "a[1].npy": ONE, "deep/er/a3.npy": ONE });
  expect(filesOf(await scan(`${folder}/**/a?.npy`), folder)).toEqual(["a1.npy", "a2.npy", "deep/er/a3.npy"]);
  expect(filesOf(await scan(`${folder}/a[1].npy`), folder)).toEqual(["a[1].npy"]);
  expect(await refusal([`${folder}/*.pt`])).toContain("no file matches");
});

test("a file that is named twice is scanned once", async () => {
  expect(await scan(["fixtures/grads.npy", "./fixtures/grads.npy"])).toMatchObject({
    tensors: [{ name: "grads" }],
    skipped: [{ reason: expect.stringMatching(/same file/) }],
  });
});

test("FILE::NAME picks tensors, even where either part holds ::", async () => {
  const path = fileWith("a::b.safetensors", safetensors({ "c::d": [1], "e*": [2], ef: [3] }));
  expect((await scan([`${path}::c::d`, `${path}::e*`])).tensors.map(({ name }) => name)).toEqual(["c::d", "e*"]);
  expect((await scan("fixtures/inputs/sharded::b.weight")).total.count).toBe(24);
  expect(await refusal([`${path}::eg`])).toMatch(/no tensor named "eg". Did you mean/);
});

test("filters select by name, count what they leave out, and warn when they match nothing", async () => {
  const report = await scan("fixtures/samples/neural-field/weight-grads.npz", {
    include: ["*.weight", "typo*"],
    exclude: "2.*",
  });
  expect(report).toMatchObject({
    tensors: [{ name: "0.weight" }, { name: "4.weight" }],
    excluded: 4,
    warnings: [{ code: "filter-unmatched" }],
  });
  expect(await refusal(["fixtures/grads.npy", "--include", "x"])).toMatch(/filters left out 1 tensor: "grads"/);
});

test.each(["grads.npy", "inputs/deflated.npz", "inputs/tied.pt.gz", "inputs/state.json"])(
  "%s is the same from stdin",
  async (file) => {
    const { json } = await cli(["-", "--json"], { stdin: [readFileSync(`fixtures/${file}`)] });
    expect(json.total).toEqual((await scan(`fixtures/${file}`)).total);
  },
);

test("content decides before the extension", async () => {
  expect((await scan(fileWith("x.json", ONE))).tensors[0].dtype).toBe("float32");
});

test.each([
  ["model.safetensors", LFS_POINTER, /Git LFS/],
  ["model.safetensors", "<!DOCTYPE html><title>404</title>", /HTML.*Download it again/s],
  ["model.h5", Buffer.from("\x89HDF\r\n\x1a\n", "latin1"), /HDF5/],
  ["model.bin", "GGUF\x03\0\0\0", /GGUF/],
  ["model.onnx", "\x08\x07\x12\x07pytorch", /ONNX/],
  ["x.npy.zst", Buffer.from([0x28, 0xb5, 0x2f, 0xfd, 0]), /Decompress/],
  ["x.npy", "these are not the bytes", /is not an NPY file/],
  ["dump.bin", Buffer.from([0xfe, 0xdc, 0xba, 0x98]), /not a tensor file.*--dtype/s],
  ["x.npy", "", /is empty/],
])("%s holding %j is named for what it is", async (name, content, message) => {
  expect(await refusal([fileWith(name, content)])).toMatch(message);
});

test("one unreadable file stops the scan of its folder", async () => {
  expect(await refusal([folderWith({ "a.npy": ONE, "pytorch_model.bin": LFS_POINTER })])).toContain("Git LFS");
});

test("a missing file suggests its neighbour", async () => {
  expect(await refusal(["fixtures/grad.npy"])).toContain("no such file or folder. Did you mean grads.npy?");
});

test("the index of a form of the model that was not downloaded is passed over", async () => {
  const index = JSON.stringify({ weight_map: { a: "pytorch_model-00001-of-00001.bin" } });
  expect(
    (await scan(folderWith({ "pytorch_model.bin.index.json": index, "model.safetensors": safetensors({ a: [1] }) })))
      .total.count,
  ).toBe(1);
});

test("a shard index is an input, which no output replaces", async () => {
  const folder = folderWith({
    "i.json": JSON.stringify({ weight_map: { a: "one.safetensors" } }),
    "one.safetensors": safetensors({ a: [1] }),
  });
  expect(await refusal([`${folder}/i.json`, "-o", `${folder}/i.json`])).toContain("also an input");
});

test("each use of a repeated name can be picked", async () => {
  const path = fileWith("x.json", '{"w": [1], "w": [2]}');
  expect([(await scan(`${path}::w`)).total.maxAbs, (await scan(`${path}::w#2`)).total.maxAbs]).toEqual([1, 2]);
});
