import { mkdirSync, readdirSync, readFileSync, renameSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { folderWith } from "../../support/files.js";
import { cli } from "../../support/product.js";

const MODEL = Object.fromEntries(
  ["config.json", "model.safetensors"].map((name) => [name, readFileSync(`fixtures/checkpoint/${name}`)]),
);
const named = (...names) => Object.fromEntries(names.map((name) => [name, "{}"]));

function link(target, path) {
  mkdirSync(dirname(path), { recursive: true });
  symlinkSync(target, path);
}

/** The files that were written beside the model's two, and those that were named as left. */
async function cast(input) {
  const output = `${folderWith()}/out`;
  const { json, status, stderr } = await cli(["cast", input, "--to", "fp32", "-o", `${output}/`, "--json"]);
  expect(status, stderr).toBe(0);
  const written = readdirSync(output, { recursive: true, withFileTypes: true }).filter((entry) => !entry.isDirectory());
  expect(written.every((entry) => entry.isFile())).toBe(true);
  const files = written.map((entry) => join(entry.parentPath, entry.name).slice(output.length + 1));
  const copied = files.filter((name) => !(name in MODEL)).sort();
  expect(json.checkpoint.copied).toEqual(copied);
  return { output, copied, left: Object.fromEntries(json.notCarried.map(({ name, reason }) => [name, reason])) };
}

test("only the model's own files are written, and the rest are named", async () => {
  const own = named(
    ...["LICENSE", "README.md", "USE_POLICY.md", "additional_chat_templates/tools.jinja", "chat_template.jinja"],
    ...["generation_config.json", "merges.txt", "preprocessor_config.json", "qformer_tokenizer/vocab.txt"],
    ...["source.spm", "spiece.model", "tokenizer.json", "tokenizer_config.json", "vocab.json"],
  );
  const loose = [".env", "deploy_config.json", "license.key", "secrets.env", "train.log", "train.py"];
  const inFolders = named(
    ".git/config",
    "checkpoint-500/tokenizer.json",
    "qformer_tokenizer/notes.txt",
    "runs/a/events",
  );
  const { copied, left } = await cast(folderWith({ ...MODEL, ...own, ...named(...loose), ...inFolders }));
  expect(copied).toEqual(Object.keys(own));
  expect(Object.keys(left).sort()).toEqual(
    [...loose, ".git/", "checkpoint-500/", "qformer_tokenizer/notes.txt", "runs/"].sort(),
  );
});

test("the modules of sentence-transformers go whole, with their weights", async () => {
  const weights = MODEL["model.safetensors"];
  const paths = ["", "1_Pooling", "2_Dense", "3_Normalize", "4_Router"];
  const own = {
    ...named("1_Pooling/config.json", "2_Dense/config.json"),
    "2_Dense/model.safetensors": weights,
    ...named("4_Router/query_0_Dense/config.json", "4_Router/query_0_Dense/pytorch_model.bin"),
    "4_Router/router_config.json": JSON.stringify({ types: { query_0_Dense: "sentence_transformers.models.Dense" } }),
    ...named("config_sentence_transformers.json"),
    "modules.json": JSON.stringify(paths.map((path) => ({ path }))),
    ...named("sentence_bert_config.json"),
  };
  const others = named("2_Dense/pytorch_model.bin", "2_Dense/secrets.env");
  const { output, copied, left } = await cast(folderWith({ ...MODEL, ...own, ...others }));
  expect(copied).toEqual(Object.keys(own));
  expect(Object.keys(left)).toEqual(Object.keys(others));
  expect(readFileSync(`${output}/2_Dense/model.safetensors`).equals(weights)).toBe(true);
});

test("remote code goes with what it imports and the vocabulary that it names, and other code stays", async () => {
  const auto_map = { AutoModel: "modeling_x.XModel", AutoConfig: "owner/repo--train.XConfig" };
  const own = {
    "kernels/__init__.py": "",
    "kernels/attention.py": "from ..rotary import turn",
    "modeling_x.py": "import os\nfrom .kernels import (\n  attention,  # not train\n)\nfrom . import norm as train",
    "norm.py": "from .modeling_x import XModel",
    "pieces.bin": "",
    "rotary.py": "",
    "tokenization_x.py": 'VOCAB_FILES_NAMES = {"vocab_file": "pieces.bin"}\nopen("secrets.env")',
    "tokenizer_config.json": JSON.stringify({ auto_map: { AutoTokenizer: ["tokenization_x.XTokenizer", null] } }),
  };
  const others = named("secrets.env", "train.py");
  const { copied, left } = await cast(
    folderWith({ ...MODEL, "config.json": JSON.stringify({ auto_map }), ...own, ...others }),
  );
  expect(copied).toEqual(Object.keys(own));
  expect(Object.keys(left)).toEqual(Object.keys(others));
});

test("no link or path leads out of the folder", async () => {
  const outside = folderWith(named("key", "config.json", "chat.jinja"));
  const modules = ["2_Dense", outside, `../${outside.split("/").at(-1)}`].map((path) => ({ path }));
  const input = folderWith({ ...MODEL, "modules.json": JSON.stringify(modules), "old/vocab.txt": "words" });
  link(`${outside}/key`, `${input}/tokenizer.json`);
  link(outside, `${input}/2_Dense`);
  link(outside, `${input}/additional_chat_templates`);
  link("tokenizer.json", `${input}/README.md`);
  link("gone", `${input}/merges.txt`);
  link("old/vocab.txt", `${input}/vocab.txt`);
  const { copied, left } = await cast(input);
  expect(copied).toEqual(["modules.json", "vocab.txt"]);
  const leaves = "a link that leaves the folder";
  expect(left).toEqual({
    "2_Dense/": leaves,
    "README.md": leaves,
    "additional_chat_templates/": leaves,
    "tokenizer.json": leaves,
    "merges.txt": "a broken link",
    "old/": "no part of the model",
  });
});

test("the links of the Hub's cache become files", async () => {
  const files = {
    ...MODEL,
    "modules.json": '[{"path": "1_Pooling"}]',
    "1_Pooling/config.json": "{}",
    "vocab.txt": "a",
  };
  const cache = folderWith(
    Object.fromEntries(Object.values(files).map((content, index) => [`models--a--b/blobs/${index}`, content])),
  );
  const snapshot = `${cache}/models--a--b/snapshots/main`;
  for (const [index, name] of Object.keys(files).entries())
    link(`${"../".repeat(name.split("/").length + 1)}blobs/${index}`, `${snapshot}/${name}`);
  // A blob may itself lead into a shared store.
  renameSync(`${cache}/models--a--b/blobs/4`, `${cache}/shared`);
  link("../../shared", `${cache}/models--a--b/blobs/4`);
  const { output, copied, left } = await cast(snapshot);
  expect(copied).toEqual(["1_Pooling/config.json", "modules.json", "vocab.txt"]);
  expect(left).toEqual({});
  expect(readFileSync(`${output}/vocab.txt`, "utf8")).toBe("a");
});
