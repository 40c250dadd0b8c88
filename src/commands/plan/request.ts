/** What `plan` is asked for. */

import { statOf } from "../../bytes/files.js";
import type { HeldTensor } from "../../inputs/open-tensors.js";
import type { Cast } from "../../numerics/casts.js";
import { castsOf, type Options } from "../../options/common.js";
import { parseBytes, parsePositive, parseShare } from "../../options/quantities.js";
import { modelIn } from "../../output/checkpoint/model.js";
import { usualDtype } from "../../output/checkpoint/storage.js";
import { PLAN_TARGET } from "../../output/plan-file.js";
import { InputError } from "../../support/errors.js";
import { didYouMean } from "../../support/suggestions.js";
import { listed, quoted } from "../../support/text.js";
import { BFLOAT16 } from "../../tensor/dtypes.js";

export type PlanOptions = Options & {
  gradients?: string[];
  bits?: string;
  size?: string;
  maxOutputError?: string;
  for?: string;
  unverified?: boolean;
  program?: string[];
  json?: boolean;
};

export interface Limit {
  flag: "--bits" | "--size" | "--max-output-error";
  text: string;
  value: number;
}

const DEFAULT_CASTS = ["nvfp4", "fp8-e4m3:per-row", "bf16"];
/** INT8 has a third of FP8's error, and NVFP4 beside another scheme would make the model run in BF16. */
const PACKED_WITH_A_PROGRAM = ["int4:group-32", "int8"];
const TARGETS = [PLAN_TARGET, "file"];

export function checkProgram(paths: string[], { program, gradients }: PlanOptions): void {
  if (!program) return;
  if (program.length === 0) throw new InputError("no program follows --.\nGive it last: -- python run.py");
  if (gradients) throw new InputError("a program gives the plan its gradients, so --gradients has no use with it.");
  if (paths.length > 1 || paths[0] === "-")
    throw new InputError("with a program, the weights are one file or folder, which cast can read again.");
}

export function limitOf({ bits, size, maxOutputError, program }: PlanOptions): Limit | undefined {
  const flags = [
    ["--bits", bits, parsePositive],
    ["--size", size, parseBytes],
    ["--max-output-error", maxOutputError, parseShare],
  ] as const;
  const limits = flags.flatMap(([flag, text, parse]) =>
    text === undefined ? [] : { flag, text, value: parse(text, flag) },
  );
  if (limits.length > 1)
    throw new InputError(`${listed(limits.map(({ flag }) => flag))} each choose the plan's size.\nGive one of them.`);
  if (maxOutputError !== undefined && !program)
    throw new InputError("--max-output-error needs a program that runs the model.\nGive it last: -- python run.py");
  return limits[0];
}

export function isForCheckpoint([path]: string[], { for: text, program }: PlanOptions): boolean {
  // What a program runs from a transformers folder is meant to become such a folder again.
  if (text === undefined) return Boolean(program && statOf(path)?.isDirectory() && modelIn(path).config.model_type);
  if (TARGETS.includes(text.toLowerCase())) return text.toLowerCase() === PLAN_TARGET;
  throw new InputError(`unknown --for ${quoted(text)}.${didYouMean(text, TARGETS)}\nIt takes ${TARGETS.join(" or ")}.`);
}

/** Rounded up, so that it can be typed back. */
export function tooFewBits(maxBits: number, least: number, what: string): InputError {
  return new InputError(
    `--bits ${maxBits} is below ${what}, which takes ${Math.ceil(least * 1000) / 1000} bits a value, scales included.\n` +
      "Allow that many, or add a narrower cast with -f.",
  );
}

export function byBits<T extends { bitsPerValue: number }>(casts: T[]): T[] {
  return casts.toSorted((left, right) => left.bitsPerValue - right.bitsPerValue);
}

/** The narrowest first. */
export function candidatesOf(options: PlanOptions, limit: Limit | undefined, tensors: HeldTensor[]): Cast[] {
  const sixteenBits = usualDtype(tensors) === BFLOAT16 ? "bf16" : "fp16";
  const casts = byBits(castsOf(options, options.program ? [...PACKED_WITH_A_PROGRAM, sixteenBits] : DEFAULT_CASTS));
  const [{ id, bitsPerValue }] = casts;
  if (limit?.flag === "--bits" && limit.value < bitsPerValue)
    throw tooFewBits(limit.value, bitsPerValue, `the narrowest cast, ${id}`);
  return casts;
}
