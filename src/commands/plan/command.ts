import * as flags from "../../options/flags.js";
import type { CommandSpec } from "../spec.js";

export const PLAN: CommandSpec = {
  name: "plan",
  arguments: [
    ["<weights...>", "a model or a checkpoint; without --gradients, Adam's state must be in it or beside it"],
  ],
  summary: "choose a cast for each tensor, by the harm that its errors do",
  flags: () => [
    flags.formatsFlag("nvfp4,fp8-e4m3:per-row,bf16"),
    flags.behaviourFlags(),
    flags.ownFlags(
      "Plan:",
      ["--bits <average>", "the most bits a value on average, scales included; without it, only the curve"],
      ["--for <target>", "compressed-tensors: plan only what such a checkpoint holds and an engine loads"],
      ["--unverified", "with --for, also plan what is not known to load"],
    ),
    flags.repeatableFlag("Input:", "--gradients <input>", "one batch's gradients, named as the weights; repeatable"),
    flags.filterFlags("plan"),
    flags.layoutFlags(),
    flags.threadsFlag(),
    flags.reportFlags("a .json plan for cast, or an .html or .md report", "tensor"),
  ],
  examples: [
    "plan checkpoint.pt",
    "plan model/ --gradients gradients.pt --bits 5 -o plan.html",
    "plan model/ --gradients gradients.pt --bits 6 --for compressed-tensors -o plan.json",
  ],
  run: async (...given) => (await import("./run.js")).run(...given),
};
