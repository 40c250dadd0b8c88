import * as flags from "../../options/flags.js";
import type { CommandSpec } from "../spec.js";

export const COMPARE: CommandSpec = {
  arguments: {
    "<reference>": "the original: a file, folder or glob; FILE::NAME picks one tensor",
    "<other>": "the same tensors after a conversion, or from another run",
  },
  flags: {
    Input: { ...flags.filters("compare"), ...flags.LAYOUT, ...flags.THREADS },
    "Gate (exit code 1 if a tensor breaks it, has new NaN or Inf or another shape, or is missing or unread)": {
      "--check": "no error may be over twice what the other's type or scheme explains",
      "--max-l2-error <share>": "a limit in place of that, such as 1%: for two runs, or calibrated weights",
      "--allow-unread": "data that cannot be read does not fail the gate",
    },
    Output: flags.outputs("a .json or .md report", "tensor and violation"),
  },
  examples: [
    "compare model/ model-fp8/ --check",
    "compare f16.gguf q4_k_m.gguf",
    "compare fp32-run.npz fp16-run.npz --max-l2-error 1%",
  ],
  run: async (...given) => (await import("./run.js")).run(...given),
};
