import * as flags from "../../options/flags.js";
import type { CommandSpec } from "../spec.js";

export const EXPLAIN: CommandSpec = {
  name: "explain",
  arguments: [["<value...>", "such as 0.1, -1e-8, 0x1p-32, 2^-24 or inf"]],
  takesNumbers: true,
  summary: "show a value in each format: result, bits, neighbours and error",
  flags: () => [
    flags.formatsFlag("fp16,bf16,tf32"),
    flags.behaviourFlags(),
    flags.scaleFlag("multiply by this first"),
    flags.outputFlags(),
  ],
  examples: ["explain 0.1 65520 -1e-8", "explain 2^-25 -f fp16,fp16:nearest-away"],
  run: async (words, options) => (await import("./run.js")).run(words, options),
};
