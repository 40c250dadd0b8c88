import * as flags from "../../options/flags.js";
import type { CommandSpec } from "../spec.js";

export const FORMATS: CommandSpec = {
  name: "formats",
  arguments: [["[cast...]", "the default is every named format"]],
  summary: "list each format's limits",
  flags: () => [flags.formatsFlag("all"), flags.behaviourFlags(), flags.outputFlags()],
  examples: ["formats", "formats fp16 e8m12"],
  run: async (words, options) => (await import("./run.js")).run(words, options),
};
