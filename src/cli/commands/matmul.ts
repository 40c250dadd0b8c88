import { renderMatmul } from "../../render/terminal/hardware.js";
import * as flags from "../flags.js";
import type { CommandSpec } from "./spec.js";

export const MATMUL: CommandSpec = {
  name: "matmul",
  arguments: [
    ["<x>", "shape (..., K); FILE::NAME picks one tensor"],
    ["<w>", "shape (K, N), of at most 2^27 values"],
  ],
  summary: "compute X·W + bias as an H100's tensor cores do",
  flags: () => [
    flags.formatsFlag("fp16:acc16,fp16,bf16,tf32"),
    flags.behaviourFlags(),
    flags.scaleFlag("multiply X and the bias by a loss scale, and divide Y by it"),
    flags.ownFlags(
      "Input:",
      ["--bias <b>", "shape (N)"],
      ["--transpose-w", "W has shape (N, K), as a PyTorch Linear weight does"],
    ),
    flags.layoutFlags(),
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
  ],
  async run(paths, options, surroundings) {
    const data = await (await import("../../commands/matmul.js")).matmul(paths, options, surroundings);
    return {
      data,
      render: (style) => renderMatmul(data, style),
    };
  },
};
