/** Every command: its arguments, flags and examples, and how its result is shown. Its code loads only when it runs. */
import { existsSync } from "node:fs";
import type { Option, OptionValues } from "commander";
import type { CastCommandOptions } from "../commands/cast.js";
import type { Surroundings } from "../commands/options.js";
import { InputError } from "../errors.js";
import { CONFIG_NAME } from "../package.js";
import type { Warning } from "../read/inputs.js";
import type { Style } from "../render/terminal/layout.js";
import type { Report } from "../report/schema.js";
import { printable } from "../text.js";
import * as flags from "./flags.js";

export interface Outcome {
  /** What `--json` prints. */
  data: { warnings: Warning[] };
  render?(style: Style): Promise<Iterable<string>>;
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
      "grads.npz --scale 2^16 --max-underflow 1% -o report.html",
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
  {
    name: "updates",
    arguments: [
      ["<checkpoint>", "the weights; alone, it must also hold Adam's state"],
      ["[later-checkpoint]", "the same weights a step later, or after a LoRA merge"],
    ],
    summary: "count the updates that vanish when weights are kept in a format",
    flags: () => [
      flags.formatsFlag("fp16,bf16,tf32"),
      flags.behaviourFlags(),
      flags.ownFlags("Input:", ["--lr <rate>", "the learning rate, in place of the checkpoint's"]),
      flags.filterFlags(),
      flags.layoutFlags(),
      flags.outputFlags(["--all", "list every tensor"]),
    ],
    examples: ["updates checkpoint.pt", "updates checkpoint.pt --lr 1e-5 -f bf16", "updates base/ merged/"],
    async run(paths, options, surroundings) {
      const data = await (await import("../commands/updates.js")).updates(paths, options, surroundings);
      return {
        data,
        render: async (style) => (await import("../render/terminal/updates.js")).renderUpdates(data, style),
      };
    },
  },
  {
    name: "cast",
    arguments: [["<input>", "a file, folder or glob, or - for stdin; FILE::NAME picks one tensor"]],
    summary: "write the tensors in a narrower format",
    flags: () => [
      flags.requiredFlag("Formats:", "--to <cast>", "one cast, or auto to choose for each tensor"),
      flags.formatsFlag("fp16,bf16,tf32; only for --to auto"),
      flags.behaviourFlags(),
      flags.filterFlags("cast"),
      flags.layoutFlags(),
      flags.threadsFlag(),
      flags.adviceFlags(),
      flags.requiredFlag("Output:", "-o, --output <file>", "a .safetensors, .npz, .npy or .raw file"),
      flags.outputFlags(
        ["--all", "name everything that is not carried over"],
        ["-q, --quiet", "print only warnings and a refusal, on stderr"],
      ),
    ],
    examples: [
      "cast model.pt --to bf16 -o model.safetensors",
      "cast model/ --to auto -o small.safetensors",
      "cast table.npy --to fp16:saturate -o table.raw",
    ],
    async run([path], options, surroundings) {
      const data = await (await import("../commands/cast.js")).cast(path, options as CastCommandOptions, surroundings);
      const render: Outcome["render"] = async (style) =>
        (await import("../render/terminal/cast.js")).renderCast(data, style);
      return data.written ? { data, render } : { data, failure: render };
    },
  },
  {
    name: "matmul",
    arguments: [
      ["<x>", "shape (..., K); FILE::NAME picks one tensor"],
      ["<w>", "shape (K, N), of at most 2^27 values"],
    ],
    summary: "compute X·W + bias as an H100's tensor cores do",
    flags: () => [
      flags.formatsFlag("fp16:acc16,fp16,bf16,tf32"),
      flags.behaviourFlags(),
      flags.scaleFlag("multiply X and the bias by a loss scale, and divide Y by it"),
      flags.ownFlags(
        "Input:",
        ["--bias <b>", "shape (N)"],
        ["--transpose-w", "W has shape (N, K), as a PyTorch Linear weight does"],
      ),
      flags.layoutFlags(),
      flags.ownFlags("Advice:", ["--budget <share>", "the L2 error that the recommendation may spend (default: 0.5%)"]),
      flags.outputFlags(
        ["--all", "compute every row, even if that takes over ten seconds"],
        ["--save <file.npz>", "write each Y as float32 under its cast's id; computes every row"],
      ),
    ],
    examples: [
      "matmul x.npy w.npy --bias b.npy",
      "matmul acts.npz::fc1 model.pt::fc1.weight --transpose-w",
      "matmul grad.npy w.npy --scale 2^16 -f fp16,tf32:toward-zero",
    ],
    async run(paths, options, surroundings) {
      const data = await (await import("../commands/matmul.js")).matmul(paths, options, surroundings);
      return {
        data,
        render: async (style) => (await import("../render/terminal/hardware.js")).renderMatmul(data, style),
      };
    },
  },
  {
    name: "texture",
    arguments: [["<table>", "1 to 3 axes, and at most 2^27 values; FILE::NAME picks one tensor"]],
    summary: "compare FP32 and FP16 textures, filtered by an H100 or in software",
    flags: () => [
      flags.ownFlags(
        "Input:",
        ["--at <points>", "one row for each point, texel i being at i (default: seeded points)"],
        ["--channels", "the last axis holds channels, as in half2 and half4"],
      ),
      flags.layoutFlags(),
      flags.outputFlags(["--save <file.npz>", "write the hardware-filtered samples as float32 under fp32 and fp16"]),
    ],
    examples: ["texture lut.npy", "texture grid.npy --channels --at points.npy --save samples.npz"],
    async run([path], options, surroundings) {
      const data = await (await import("../commands/texture.js")).texture(path, options, surroundings);
      return {
        data,
        render: async (style) => (await import("../render/terminal/hardware.js")).renderTexture(data, style),
      };
    },
  },
];
