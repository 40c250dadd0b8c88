import { readFileSync, symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { folderWith, npy } from "../support/files.js";
import { cli, noise, refusal } from "../support/product.js";
import { storedTensors } from "../support/writers.js";

const MINE = '{"mine": true}';
const OTHERS = ["config.json", "README.md", ".hidden/notes.md", "onnx/copy.npz", "pytorch_model.bin"];

function modelFolder() {
  const weights = storedTensors({ "fc.weight": ["F32", [8, 8], noise(64, 1)] });
  const others = Object.fromEntries(OTHERS.map((name) => [`model/${name}`, MINE]));
  const matrix = npy(noise(64, 1), [8, 8]);
  return folderWith({ ...others, "model/model.safetensors": weights, "grads.safetensors": weights, "x.npy": matrix });
}

test.each([
  ["scan MODEL -o", "config.json"],
  ["scan MODEL -o", "README.md"],
  ["scan MODEL -o", ".hidden/notes.md"],
  ["compare MODEL MODEL -o", "config.json"],
  ["plan MODEL --gradients HOME/grads.safetensors -o", "README.md"],
  ["cast MODEL --to fp16 -o", "onnx/copy.npz"],
  ["matmul HOME/x.npy MODEL --save", "onnx/copy.npz"],
  ["texture MODEL --save", "onnx/copy.npz"],
])("%s does not replace the folder's %s", async (command, name) => {
  const home = modelFolder();
  const words = command.split(" ").map((word) => word.replace("MODEL", "HOME/model").replace("HOME", home));
  expect(await refusal([...words, `${home}/model/${name}`])).toMatch(/would\s+be\s+replaced/);
  expect(readFileSync(`${home}/model/${name}`, "utf8")).toBe(MINE);
});

test("a file that the folder links to, as in the Hub's cache, is not replaced by either name", async () => {
  const home = modelFolder();
  const blob = `${folderWith({ "blob.json": MINE })}/blob.json`;
  symlinkSync(blob, `${home}/model/tokenizer.json`);
  for (const output of [blob, `${home}/model/tokenizer.json`]) await refusal([`${home}/model`, "-o", output]);
  expect(readFileSync(blob, "utf8")).toBe(MINE);
});

test.each([
  ["scan MODEL", ["json", "html", "md", "xml", "csv"]],
  ["compare MODEL MODEL", ["json", "md"]],
  ["plan MODEL --gradients HOME/grads.safetensors", ["json", "html", "md"]],
])("%s replaces its own earlier reports there", async (command, kinds) => {
  const home = modelFolder();
  const words = command.split(" ").map((word) => word.replace("MODEL", "HOME/model").replace("HOME", home));
  words.push(...kinds.flatMap((kind) => ["-o", `${home}/model/report.${kind}`]));
  expect([(await cli(words)).status, (await cli(words)).status]).toEqual([0, 0]);
});
