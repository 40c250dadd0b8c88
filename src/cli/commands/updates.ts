import * as flags from "../flags.js";
import type { CommandSpec } from "./spec.js";

export const UPDATES: CommandSpec = {
  name: "updates",
  arguments: [
    ["<checkpoint>", "the weights; alone, it must also hold Adam's state, or lie beside it"],
    ["[later-checkpoint]", "the same weights a step later, or after a LoRA merge"],
  ],
  summary: "count the updates that vanish when weights are kept in a format",
  flags: () => [
    flags.formatsFlag("fp16,bf16,tf32"),
    flags.behaviourFlags(),
    flags.ownFlags("Input:", ["--lr <rate>", "the learning rate, in place of the checkpoint's"]),
    flags.filterFlags(),
    flags.layoutFlags(),
    flags.threadsFlag(),
    flags.outputFlags(["--all", "list every tensor"]),
  ],
  examples: ["updates checkpoint.pt", "updates checkpoint.pt --lr 1e-5 -f bf16", "updates base/ merged/"],
  async run(paths, options, surroundings) {
    const { updates } = await import("../../commands/updates.js");
    const { renderUpdates } = await import("../../render/terminal/updates.js");
    const data = await updates(paths, options, surroundings);
    return { data, render: (style) => renderUpdates(data, style) };
  },
};
