/** What `plan` is asked for. */

import type { HeldTensor } from "../../inputs/open-tensors.js";
import type { Cast } from "../../numerics/casts.js";
import { castsOf, type Options } from "../../options/common.js";
import { parseBytes, parsePositive, parseShare } from "../../options/quantities.js";
import { checkCast } from "../../output/checkpoint/packing.js";
import type { Casts } from "../../output/checkpoint/storage.js";
import { PLAN_TARGET } from "../../output/plan-file.js";
import { InputError } from "../../support/errors.js";
import { didYouMean } from "../../support/suggestions.js";
import { listed, quoted } from "../../support/text.js";
import type { Plan } from "./schema.js";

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

export interface Request {
  /** The narrowest first. */
  casts: Cast[];
  limit?: Limit;
  /** Whether the checkpoint that the plan is for can store this tensor in this cast. */
  canStore(cast: Cast, tensor: HeldTensor): boolean;
  /** Whether the experts of all layers share one cast. */
  joinsExperts?: boolean;
  /** Whether all that is packed must have the same cast. */
  hasOneScheme?: boolean;
  /** What is written, where that is not just the planned bits and the rest as stored. */
  checkpoint?: {
    bytesOf(cast: Cast, tensor: HeldTensor): number;
    bytesUnder(casts: Casts): number;
    /** Of the tensors that are not planned. */
    restBytes(): number;
    headerBytes: number;
  };
}

const DEFAULT_CASTS = ["nvfp4", "fp8-e4m3:per-row", "bf16"];
/** INT8 has a third of FP8's error, and NVFP4 beside another scheme would make the model run in BF16. */
const PACKED_WITH_A_PROGRAM = ["int4:group-32", "int8"];
const TARGETS = [PLAN_TARGET, "file"];

/** Undefined if none was named. */
export function targetOf(text: string | undefined): Plan["for"] | undefined {
  if (text === undefined) return undefined;
  if (TARGETS.includes(text.toLowerCase())) return text.toLowerCase() === PLAN_TARGET ? PLAN_TARGET : null;
  throw new InputError(`unknown --for ${quoted(text)}.${didYouMean(text, TARGETS)}\nIt takes ${TARGETS.join(" or ")}.`);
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

export function checkProgram(paths: string[], { program, gradients }: PlanOptions): void {
  if (!program) return;
  if (program.length === 0) throw new InputError("no program follows --.\nGive it last: -- python run.py");
  if (gradients) throw new InputError("a program gives the plan its gradients, so --gradients has no use with it.");
  if (paths.length > 1 || paths[0] === "-")
    throw new InputError("with a program, the weights are one file or folder, which cast can read again.");
}

/** Rounded up, so that it can be typed back. */
export function tooFewBits(maxBits: number, least: number, what: string): InputError {
  return new InputError(
    `--bits ${maxBits} is below ${what}, which takes ${Math.ceil(least * 1000) / 1000} bits a value, scales included.\n` +
      "Allow that many, or add a narrower cast with -f.",
  );
}

/** `sixteenBits` is the cast that loses least of this model. */
export function requestOf(
  options: PlanOptions,
  limit: Limit | undefined,
  target: Plan["for"],
  sixteenBits: string,
): Request {
  const defaults = options.program ? [...PACKED_WITH_A_PROGRAM, sixteenBits] : DEFAULT_CASTS;
  const casts = castsOf(options, defaults).sort((left, right) => left.bitsPerValue - right.bitsPerValue);
  const [{ id, bitsPerValue }] = casts;
  if (limit?.flag === "--bits" && limit.value < bitsPerValue)
    throw tooFewBits(limit.value, bitsPerValue, `the narrowest cast, ${id}`);
  if (target) casts.forEach(checkCast);
  return { casts, limit, canStore: () => true };
}
