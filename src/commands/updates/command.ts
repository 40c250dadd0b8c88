import * as flags from "../../options/flags.js";
import type { CommandSpec } from "../spec.js";

export const UPDATES: CommandSpec = {
  arguments: {
    "<checkpoint>": "the weights; alone, it must also hold Adam's state, or lie beside it",
    "[later-checkpoint]": "the same weights a step later, or after a LoRA merge",
  },
  flags: {
    Formats: { ...flags.formats(), ...flags.BEHAVIOUR },
    Input: {
      "--lr <rate>": "the learning rate, in place of the checkpoint's",
      "--one-update": "the two checkpoints are one step or one LoRA merge apart",
      ...flags.filters("scan"),
      ...flags.LAYOUT,
      ...flags.THREADS,
    },
    "Gate (exit code 1)": {
      "--check": "fail if a format loses 5% of the updates, or if that cannot be told",
      "--allow-unread": "data that cannot be read does not fail the gate",
    },
    Output: { "--all": "list every tensor", ...flags.AS_JSON },
  },
  examples: [
    "updates checkpoint.pt",
    "updates checkpoint.pt --lr 1e-5 -f bf16 --check",
    "updates base/ merged/ --one-update",
  ],
  run: async (...given) => (await import("./run.js")).run(...given),
};
