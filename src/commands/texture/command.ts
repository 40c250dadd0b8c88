import * as flags from "../../options/flags.js";
import type { CommandSpec } from "../spec.js";

export const TEXTURE: CommandSpec = {
  arguments: { "<table>": "1 to 3 axes, and at most 2^27 values; FILE::NAME picks one tensor" },
  flags: {
    Input: {
      "--at <points>": "one row for each point, texel i being at i (default: seeded points)",
      "--channels": "the last axis holds channels, as in half2 and half4",
      ...flags.LAYOUT,
    },
    Output: {
      "--save <file.npz>": "write the hardware-filtered samples as float32 under fp32 and fp16",
      ...flags.AS_JSON,
    },
  },
  examples: ["texture lut.npy", "texture grid.npy --channels --at points.npy --save samples.npz"],
  run: async (...given) => (await import("./run.js")).run(...given),
};
