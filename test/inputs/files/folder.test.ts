import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { expect, test } from "vitest";
import { folderWith, npy, safetensors } from "../../support/files.js";
import { cli, refusal, scan } from "../../support/product.js";

const MODEL = safetensors({ w: [1] });
/** Holds 70000, which overflows FP16. */
const CHECKPOINT = readFileSync("fixtures/inputs/tied.pt");
const BINARY = Buffer.from(Float32Array.of(1, 2, 3).buffer);
const TFLITE = Buffer.from("\x1c\0\0\0TFL3\0\0\0\0", "latin1");
const LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n";

async function codesOf(files, options) {
  const folder = folderWith(files);
  const { skipped } = await scan(folder, options);
  return Object.fromEntries(skipped.map(({ file, code }) => [file.slice(folder.length + 1), code]));
}

test("the Hub's other forms of a model are copies, and are not opened", async () => {
  const copies = [
    ...["pytorch_model.bin", "pytorch_model-00001-of-00002.bin", "tf_model.h5", "flax_model.msgpack", "rust_model.ot"],
    ...[
      "64-fp16.tflite",
      "model.onnx",
      "onnx/decoder.onnx",
      "openvino/model.bin",
      "coreml/a/weight.bin",
      "original/consolidated.pth",
    ],
  ].map((name) => `hub/${name}`);
  const files = Object.fromEntries(copies.map((name) => [name, LFS_POINTER]));
  expect(await codesOf({ ...files, "hub/model-00001-of-00001.safetensors": MODEL })).toEqual(
    Object.fromEntries(copies.map((name) => [name, "copy"])),
  );
});

test.each([
  ["model.safetensors", "model.pt"],
  ["model.safetensors", "model.bin"],
  ["model.safetensors", "earlier/pytorch_model.bin"],
  ["adapter.safetensors", "pytorch_model.bin"],
  ["later/model.safetensors", "original/consolidated.pth"],
])("beside %s, %s is read", async (model, other) => {
  const { status, json } = await cli([
    folderWith({ [model]: MODEL, [other]: CHECKPOINT }),
    "-f",
    "fp16",
    "--check",
    "--json",
  ]);
  expect([status, json.total.maxAbs]).toEqual([1, 70000]);
});

test("a tensor file that is not read is unread, under its path from the folder and with its size", async () => {
  const files = { "a.npy": npy(Float32Array.of(1)), "lite/m.tflite": TFLITE, "dump.bin": BINARY, "x.pdparams": BINARY };
  expect((await scan(folderWith(files))).skipped).toMatchObject([
    { name: "dump.bin", code: "unread", bytes: 12 },
    { name: "lite/m.tflite", code: "unread", bytes: 12 },
    { name: "x.pdparams", code: "unread", bytes: 12 },
  ]);
  expect(await scan(folderWith(files), { exclude: ["lite/*", "*.pdparams"], dtype: "float32" })).toMatchObject({
    tensors: [{ name: "a" }, { name: "dump" }],
    skipped: [],
    excluded: 2,
  });
});

test("text, and binary files that promise no tensors, are never unread", async () => {
  const others = {
    "a.csv": "1,2\n3,4\n",
    "b.dat": "1.5 2.5 3.5\n",
    "c.bin": "é".repeat(300),
    "d.raw": "",
    "spiece.model": BINARY,
  };
  expect(Object.values(await codesOf({ ...others, "model.safetensors": MODEL }))).toEqual(Array(5).fill("other-file"));
});

test("a pointer in place of a tensor file of any kind stops the scan", async () => {
  expect(await refusal([folderWith({ "a.safetensors": MODEL, "m.tflite": LFS_POINTER })])).toContain("Git LFS");
});

test.each(["fixtures/containers/onnx/types.onnx", "fixtures/containers/gguf/types.gguf"])(
  "the config beside %s is passed over",
  async (model) => {
    const files = {
      [basename(model)]: readFileSync(model),
      "voice.json": '{"phoneme_id_map": {"a": [14], "b": [15]}}',
    };
    expect(await codesOf(files)).toMatchObject({ "voice.json": "other-file" });
  },
);

test("an unread file does not hide a folder's JSON", async () => {
  expect(await codesOf({ "w.json": "[1]", "m.tflite": TFLITE })).toEqual({ "m.tflite": "unread" });
  expect(await codesOf({ "w.json": "[1]", "m.safetensors": MODEL })).toEqual({ "w.json": "other-file" });
});
