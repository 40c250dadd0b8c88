import * as flags from "../../options/flags.js";
import type { CommandSpec } from "../spec.js";

export const MATMUL: CommandSpec = {
  arguments: { "<x>": "shape (..., K); FILE::NAME picks one tensor", "<w>": "shape (K, N), of at most 2^27 values" },
  flags: {
    Formats: {
      ...flags.formats("fp16:acc16,fp16,bf16,tf32"),
      "--gpu <name>": "v100, a100, ada, h100 (default) or b200, or a card such as l40s, rtx4090 or h200",
      "--w-format <format>": "W's format in the FP8 casts, if it is not X's",
      ...flags.BEHAVIOUR,
      ...flags.scale("multiply X and the bias by a loss scale, and divide Y by it"),
    },
    Input: {
      "--bias <b>": "shape (N)",
      "--transpose-w": "W has shape (N, K), as a PyTorch Linear weight does",
      ...flags.LAYOUT,
      "--shape <sizes>": flags.repeatable("a raw dump's shape, such as 64,128; give it twice for X's and W's"),
    },
    Advice: { "--budget <share>": "the L2 error that the recommendation may spend (default: 0.5%)" },
    Output: {
      "--all": "compute every row, even if that takes over ten seconds",
      "--save <file.npz>": "write each Y as float32 under its cast's id; computes every row",
      ...flags.AS_JSON,
    },
  },
  examples: [
    "matmul x.npy w.npy --bias b.npy",
    "matmul acts.npz::fc1 model.pt::fc1.weight --transpose-w",
    "matmul grad.npy w.npy --scale 2^16 -f fp16,tf32:toward-zero",
    "matmul x.npy w.npy --gpu rtx4090 -f fp8-e4m3:per-row:fast",
    "matmul g.npy w.npy -f fp8-e5m2:per-tensor --w-format fp8-e4m3",
    "matmul x.bin w.bin --dtype float16 --shape 8,64 --shape 64,32",
  ],
  run: async (...given) => (await import("./run.js")).run(...given),
};
