// Writes a made-up recording of a 32-layer model in BF16, with about 4,000 results a step.
// Each histogram is that of normally distributed values, whose size wanders from step to step and from rank to rank.
import { appendFileSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";

const LAYERS = 32;
const PARTS = [
  "self_attn.q_proj",
  "self_attn.k_proj",
  "self_attn.v_proj",
  "self_attn.o_proj",
  "mlp.gate_proj",
  "mlp.up_proj",
  "mlp.down_proj",
  "input_layernorm",
  "post_attention_layernorm",
];
/** With the size of the values. */
const OPERATIONS = {
  activations: { size: 1, names: ["mm", "add", "mul", "mul#2", "div", "sum"] },
  "activation-gradients": {
    size: 1e-6,
    names: ["mm", "mm#2", "add", "mul", "mul#2", "div"].map((name) => `${name}.grad`),
  },
};
const COUNT = 2 ** 22;

let seed = 1;
function random() {
  seed = (seed * 48271) % 2147483647;
  return seed / 2147483647;
}

/** The share of |x| below `x`, for unit variance, to within a percent. */
const shareBelow = (x) => Math.sqrt(-Math.expm1((-2 * x * x) / Math.PI));

function resultOf({ size, ...description }) {
  const rms = size * 2 ** (random() - 0.5);
  const maxAbs = rms * (5 + random());
  const counts = [];
  let octave = Math.ceil(Math.log2(maxAbs));
  for (let left = COUNT; left > 0; octave--) {
    const below = Math.min(Math.floor(COUNT * shareBelow(2 ** (octave - 1) / rms) + random()), left - 1);
    counts.unshift(left - below);
    left = below;
  }
  const { name, role, dtype, ...more } = description;
  const minAbs = 2 ** (octave + 0.1 + 0.9 * random());
  const figures = {
    count: COUNT,
    zeros: 0,
    nan: 0,
    inf: 0,
    masked: 0,
    minAbs,
    maxAbs,
    rms: Number(rms.toPrecision(6)),
  };
  return { name, role, dtype, shape: [4, 256, 4096], ...figures, histogram: [octave + 1, ...counts], ...more };
}

function descriptions() {
  const modules = Array.from({ length: LAYERS }, (_, layer) =>
    PARTS.map((part) => `model.layers.${layer}.${part}`),
  ).flat();
  const parameters = (role, suffix, size) =>
    modules.map((module) => ({ name: `${module}.weight${suffix}`, role, dtype: "bfloat16", size }));
  const operations = (role, order) =>
    order.flatMap((module) =>
      OPERATIONS[role].names.map((name, index) => ({
        name: `${module}/${name}`,
        role,
        dtype: name === "sum" ? "float32" : "bfloat16",
        size: OPERATIONS[role].size * 2 ** (4 * random() - 2),
        ...(name.startsWith("mm") && { product: true }),
        site: `modeling_llama.py:${100 + 7 * index}`,
      })),
    );
  return [
    ...parameters("weights", "", 0.02),
    ...operations("activations", modules),
    ...operations("activation-gradients", modules.toReversed()),
    ...parameters("gradients", ".grad", 1e-4),
  ];
}

export function makeRecording(folder, ranks, steps) {
  const unfinished = `${folder}.unfinished`;
  rmSync(unfinished, { recursive: true, force: true });
  mkdirSync(unfinished);
  const results = descriptions();
  for (let rank = 0; rank < ranks; rank++) {
    const add = (line) => appendFileSync(join(unfinished, `rank-${rank}.recording.jsonl`), `${JSON.stringify(line)}\n`);
    add({
      format: "precision-scan-recording",
      version: 2,
      run: "bench",
      started: 0,
      rank,
      worldSize: ranks,
      torch: "2.13.0",
    });
    for (let step = 1; step <= steps; step++)
      add({ kind: "step", step, lossScale: null, skipped: false, results: results.map(resultOf), unread: [] });
    add({ kind: "end", steps, failure: null });
  }
  renameSync(unfinished, folder);
}
