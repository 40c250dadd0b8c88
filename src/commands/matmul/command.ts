import type { Option } from "commander";
import * as flags from "../../options/flags.js";
import type { CommandSpec } from "../spec.js";

function withTwoShapes(flag: Option): Option {
  if (flag.long !== "--shape") return flag;
  flag.description += "; give it twice for X's and W's";
  return flag.argParser((shape: string, earlier: string[] = []) => [...earlier, shape]);
}

export const MATMUL: CommandSpec = {
  name: "matmul",
  arguments: [
    ["<x>", "shape (..., K); FILE::NAME picks one tensor"],
    ["<w>", "shape (K, N), of at most 2^27 values"],
  ],
  summary: "compute X·W + bias as a GPU's tensor cores do",
  flags: () => [
    flags.formatsFlag("fp16:acc16,fp16,bf16,tf32"),
    flags.ownFlags(
      "Formats:",
      ["--gpu <name>", "v100, a100, ada, h100 (default) or b200, or a card such as l40s, rtx4090 or h200"],
      ["--w-format <format>", "W's format in the FP8 casts, if it is not X's"],
    ),
    flags.behaviourFlags(),
    flags.scaleFlag("multiply X and the bias by a loss scale, and divide Y by it"),
    flags.ownFlags(
      "Input:",
      ["--bias <b>", "shape (N)"],
      ["--transpose-w", "W has shape (N, K), as a PyTorch Linear weight does"],
    ),
    flags.layoutFlags().map(withTwoShapes),
    flags.ownFlags("Advice:", ["--budget <share>", "the L2 error that the recommendation may spend (default: 0.5%)"]),
    flags.outputFlags(
      ["--all", "compute every row, even if that takes over ten seconds"],
      ["--save <file.npz>", "write each Y as float32 under its cast's id; computes every row"],
    ),
  ],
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
