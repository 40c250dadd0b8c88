/** Every command: its arguments, flags and examples, and how its result is shown. Its code loads only when it runs. */
import { existsSync } from "node:fs";
import type { Option, OptionValues } from "commander";
import type { Surroundings } from "../commands/options.js";
import { InputError } from "../errors.js";
import type { Warning } from "../read/inputs.js";
import type { Style } from "../render/terminal/layout.js";
import type { Report } from "../report/schema.js";
import { printable } from "../text.js";
import * as flags from "./flags.js";

const CONFIG_NAME = "precision-scan.config.json";

export interface Outcome {
  /** What `--json` prints. */
  data: { warnings: Warning[] };
  render(style: Style): Promise<Iterable<string>>;
  /** Set when the exit code is 1. It is shown on stderr when `render` is not shown. */
  failure?(style: Style): Promise<Iterable<string>>;
}

export interface CommandSpec {
  name: string;
  arguments: [syntax: string, description: string][];
  summary: string;
  flags(): Option[][];
  examples: string[];
  run(args: string[], options: OptionValues, surroundings: Surroundings): Promise<Outcome>;
}

function withConfig(options: OptionValues): OptionValues {
  return { ...options, config: options.config ?? (existsSync(CONFIG_NAME) ? CONFIG_NAME : undefined) };
}

function reportOutcome(report: Report): Outcome {
  const load = () => import("../render/terminal/scan.js");
  const failure: Outcome["failure"] = async (style) =>
    (await load()).gateLines(report, style).map((line) => `${line}\n`);
  return {
    data: report,
    render: async (style) => (await load()).renderScan(report, style),
    failure: report.gate?.passed === false ? failure : undefined,
  };
}

export const COMMANDS: CommandSpec[] = [
  {
    name: "scan",
    arguments: [["<input...>", "files, folders, globs, or - for stdin; FILE::NAME picks one tensor"]],
    summary: "show what each format does to the tensors (the default command)",
    flags: () => [
      flags.formatsFlag("fp16,bf16,tf32"),
      flags.behaviourFlags(),
      flags.scaleFlag("multiply by a loss scale before each cast"),
      flags.filterFlags(),
      flags.layoutFlags(),
      flags.threadsFlag(),
      flags.adviceFlags(),
      flags.gateFlags(),
      flags.reportFlags(),
    ],
    examples: [
      "grads.npy",
      "model/ -f fp16 --check",
      "grads.npz -f fp16 --scale 2^16 --max-underflow 1% -o report.html",
      "model.safetensors -f fp8-e4m3:per-row,mxfp8,mxfp4,nvfp4",
      "dump.bin --dtype bfloat16 --shape 4096,4096",
    ],
    async run(inputs, options, surroundings) {
      const afterJson = options.json
        ? inputs.find((input) => /^[^*?]*\.json$/.test(input) && !existsSync(input))
        : undefined;
      if (afterJson && inputs.length > 1) {
        const path = printable(afterJson);
        throw new InputError(
          `cannot read ${path}: there is no such file.\n--json takes no file name. To save the report, use -o ${path}.`,
        );
      }
      return reportOutcome(await (await import("../commands/scan.js")).scan(inputs, withConfig(options), surroundings));
    },
  },
  {
    name: "report",
    arguments: [["<report.json...>", "reports saved with -o or --json"]],
    summary: "merge, render and gate saved reports, without the tensors",
    flags: () => [
      flags.formatsFlag("all that were saved"),
      flags.adviceFlags(),
      flags.gateFlags(),
      flags.reportFlags(),
    ],
    examples: ["report report.json -o report.html", "report rank-*.json --check -o merged.json"],
    run: async (paths, options, surroundings) =>
      reportOutcome(await (await import("../commands/report.js")).report(paths, withConfig(options), surroundings)),
  },
  {
    name: "formats",
    arguments: [["[cast...]", "the default is every named format"]],
    summary: "list each format's limits",
    flags: () => [flags.formatsFlag("all"), flags.behaviourFlags(), flags.outputFlags()],
    examples: ["formats", "formats fp16 e8m12"],
    async run(casts, options) {
      const data = (await import("../commands/formats.js")).formats(casts, options);
      return {
        data,
        render: async (style) => (await import("../render/terminal/numbers.js")).renderFormats(data, style),
      };
    },
  },
  {
    name: "explain",
    arguments: [["<value...>", "such as 0.1, -1e-8, 0x1p-32, 2^-24 or inf"]],
    summary: "show a value in each format: result, bits, neighbours and error",
    flags: () => [
      flags.formatsFlag("fp16,bf16,tf32"),
      flags.behaviourFlags(),
      flags.scaleFlag("multiply by this first"),
      flags.outputFlags(),
    ],
    examples: ["explain 0.1 65520 -1e-8", "explain 2^-25 -f fp16,fp16:nearest-away"],
    async run(values, options) {
      const data = (await import("../commands/explain.js")).explain(values, options);
      return {
        data,
        render: async (style) => (await import("../render/terminal/numbers.js")).renderExplanation(data, style),
      };
    },
  },
];
