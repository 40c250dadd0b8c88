import * as flags from "../../options/flags.js";
import type { CommandSpec } from "../spec.js";

export const CAST: CommandSpec = {
  arguments: { "<input>": "a file, folder or glob, or - for stdin; FILE::NAME picks one tensor" },
  flags: {
    Formats: {
      "--to <cast>": "one cast, or auto to choose for each tensor",
      "--plan <plan.json>": "give each tensor the cast that a saved plan chose",
      ...flags.formats("fp16,bf16,tf32; only for --to auto"),
      ...flags.BEHAVIOUR,
    },
    Input: {
      ...flags.filters("cast"),
      "--allow-unread": "write a file even if some data could not be read",
      ...flags.LAYOUT,
      ...flags.THREADS,
    },
    Advice: flags.ADVICE,
    Output: {
      "-o, --output <path>": {
        kind: "required",
        help: "a .safetensors, .npz, .npy or .raw file, or a folder/ for a compressed-tensors checkpoint",
      },
      "--unverified": "pack a model, or use a scheme, that is not known to load",
      "--all": "name everything that is not carried over",
      "-q, --quiet": "print only warnings and a refusal, on stderr",
      ...flags.AS_JSON,
    },
  },
  examples: [
    "cast model.pt --to bf16 -o model.safetensors",
    "cast model/ --to auto -o small.safetensors",
    "cast model/ --plan plan.json -o model-5bit/",
    "cast table.npy --to fp16:saturate -o table.raw",
  ],
  run: async (...given) => (await import("./run.js")).run(...given),
};
