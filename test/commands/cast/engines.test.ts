import { expect, test } from "vitest";
import { enginesFor } from "../../../src/commands/cast/checkpoint/engines.js";
import { engineNotes } from "../../../src/commands/cast/view.js";
import { parseCast } from "../../../src/numerics/casts.js";
import { folderWith } from "../../support/files.js";
import { cli } from "../../support/product.js";

const layer = (name, cast, shape = [128, 128], fused = name) => ({
  name: `${name}.weight`,
  source: { values: { shape } },
  cast: cast && parseCast(cast),
  fused,
});
const answers = (...entries) =>
  enginesFor(entries).map(
    ({ takes, obstacle, quantisesActivations }) =>
      (takes && (quantisesActivations.length > 0 ? "activations" : "yes")) || obstacle.code,
  );

// From the functions that choose a scheme in the compressed_tensors.py of vLLM 0.36.0 and of SGLang 1.0.1.
test.each([
  ["int8", ["yes", "yes"], ["yes", "yes"]],
  ["int4:group-32", ["yes", "yes"], ["yes", "yes"]],
  ["int8:per-tensor", ["scheme", "scheme"], ["expert-scheme", "expert-scheme"]],
  ["int8:block-128", ["scheme", "scheme"], ["expert-scheme", "expert-scheme"]],
  ["fp8-e4m3:per-row", ["yes", "yes"], ["expert-scheme", "expert-scheme"]],
  ["fp8-e4m3:group-32", ["scheme", "scheme"], ["expert-scheme", "expert-scheme"]],
  ["fp8-e4m3:block-128", ["yes", "scheme"], ["expert-scheme", "expert-scheme"]],
  ["nvfp4", ["yes", "yes"], ["yes", "yes"]],
  ["mxfp4", ["activations", "yes"], ["yes", "yes"]],
  ["mxfp6", ["yes", "scheme"], ["yes", "expert-scheme"]],
  ["mxfp8", ["activations", "scheme"], ["activations", "expert-scheme"]],
])("vLLM and SGLang on %s: %j, and for experts %j", (cast, dense, experts) => {
  expect(answers(layer("mlp.down_proj", cast))).toEqual(dense);
  expect(answers(layer("mlp.experts.0.down_proj", cast))).toEqual(experts);
});

test("fused layers, and a layer's experts, need one layout", () => {
  const pair = (q, k) => [layer("q_proj", q, [128, 128], "qkv"), layer("k_proj", k, [128, 128], "qkv")];
  expect(answers(...pair("int8", "int4"))).toEqual(["fused", "fused"]);
  expect(answers(...pair(undefined, "int4"))).toEqual(["fused", "fused"]);
  expect(answers(...pair("int4", "int4:toward-zero"))).toEqual(["yes", "yes"]);
  expect(answers(layer("a.experts.0.w2", "int8"), layer("a.experts.1.w2", "int4"))).toEqual(["fused", "fused"]);
  expect(answers(layer("a.experts.0.w2", "int8"), layer("b.experts.0.w2", "int4"))).toEqual(["yes", "yes"]);
});

test("a kernel's tiles are held to the fused matrix", () => {
  expect(answers(layer("o_proj", "int8", [576, 576]))).toEqual(["yes", "shape"]);
  const pair = (cast) => ["gate_proj", "up_proj"].map((name) => layer(name, cast, [192, 576], "gate_up"));
  expect(answers(...pair("int8"))).toEqual(["yes", "yes"]);
  expect(answers(...pair("fp8-e4m3:block-128"))).toEqual(["shape", "scheme"]);
});

test("the notes say who takes it, what becomes of activations, and that nothing was run", () => {
  const notes = (cast) => engineNotes(enginesFor([layer("fc1", cast)]));
  expect(notes("int8")).toEqual([
    "The packing suits vLLM 0.36 and SGLang 1.0 (read, not run). Activations stay in 16 bits.",
  ]);
  expect(notes("mxfp8")).toEqual([
    "The packing suits vLLM 0.36 (read, not run). On Blackwell, activations are quantised too under MXFP8.",
    "Not for SGLang 1.0 (read, not run): no kernel is known for MXFP8.",
  ]);
  expect(notes("fp16")).toEqual([]);
});

test("cast gives the engines in its JSON", async () => {
  const { json } = await cli([
    "cast",
    "fixtures/checkpoint",
    "--unverified",
    "--to",
    "int8",
    "-o",
    `${folderWith()}/`,
    "--json",
  ]);
  expect(json.checkpoint.engines).toMatchObject([
    { name: "vLLM", takes: true, quantisesActivations: [], run: false },
    { name: "SGLang", takes: false, obstacle: { code: "shape", cast: "int8" }, run: false },
  ]);
});
