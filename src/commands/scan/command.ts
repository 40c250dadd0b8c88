import { existsSync } from "node:fs";
import * as flags from "../../options/flags.js";
import { InputError } from "../../support/errors.js";
import { printable } from "../../support/text.js";
import { reportOutcome, withConfig } from "../report-outcome.js";
import type { CommandSpec } from "../spec.js";
import { scan } from "./run.js";

export const SCAN: CommandSpec = {
  arguments: { "<input...>": "files, folders, globs, or - for stdin; FILE::NAME picks one tensor" },
  flags: {
    Formats: {
      ...flags.formats(),
      ...flags.BEHAVIOUR,
      ...flags.scale("multiply the gradients by a loss scale before each cast"),
    },
    Input: { ...flags.filters("scan"), ...flags.LAYOUT, ...flags.THREADS },
    ...flags.FOR_A_REPORT,
  },
  examples: [
    "grads.npy",
    "model/ -f fp16 --check",
    "grads.npz --scale 65536 --max-underflow 1% -o report.html",
    "model.safetensors -f fp8-e4m3:per-row,mxfp8,mxfp4,nvfp4",
    "dump.bin --dtype bfloat16 --shape 4096,4096",
  ],
  async run(inputs, options, surroundings) {
    const afterJson = options.json && inputs.find((input) => /^[^*?]*\.json$/.test(input) && !existsSync(input));
    if (afterJson && inputs.length > 1) {
      const path = printable(afterJson);
      throw new InputError(
        `cannot read ${path}: there is no such file.\n--json takes no file name. To save the report, use -o ${path}.`,
      );
    }
    return reportOutcome(await scan(inputs, withConfig(options), surroundings));
  },
};
