/** The options that commands share, and their checking. They have the flags' names, in camelCase. */

import type { Stdin } from "../bytes/files.js";
import type { ReadOptions } from "../inputs/inputs.js";
import {
  type Behaviour,
  type Cast,
  DEFAULT_CASTS,
  lookalikeWarning,
  parseCasts,
  ROUNDINGS,
  type Rounding,
} from "../numerics/casts.js";
import { isIntegerFormat } from "../numerics/formats.js";
import { InputError, type Warning } from "../support/errors.js";
import { didYouMean } from "../support/suggestions.js";
import { quoted } from "../support/text.js";
import { parseDtype } from "../tensor/dtypes.js";
import { parseShape, parseWhole } from "./quantities.js";

type OneOrMore = string | readonly string[];
/** 0.005 or "0.5%". */
type Share = number | string;

export interface CastOptions {
  /** Casts such as "fp16" or "fp8-e4m3:per-tensor". The default is fp16, bf16 and tf32. */
  formats?: OneOrMore;
  rounding?: Rounding;
  ftz?: boolean;
  saturate?: boolean;
}

export interface InputOptions {
  /** Globs on tensor names. */
  include?: OneOrMore;
  exclude?: OneOrMore;
  /** The type of a raw dump, or of bits that were saved as integers or void. */
  dtype?: string;
  shape?: string | readonly number[];
  offset?: number | string;
  /** Gives a quantised safetensors file's codes and scales, and not the weights that they stand for. */
  asStored?: boolean;
}

export interface JudgingOptions {
  /** Each is `[<glob>=]<role>`. */
  role?: OneOrMore;
  /** The L2 error that the advice may spend. */
  budget?: Share;
  check?: boolean;
  maxOverflow?: Share;
  maxUnderflow?: Share;
  maxSubnormal?: Share;
  maxL2Error?: Share;
  /** Octaves below overflow. */
  minHeadroom?: number | string;
  /** Lets data that could not be read pass a gate. */
  allowUnread?: boolean;
  /** Fails on a tensor that only the baseline has. */
  failOnMissing?: boolean;
  /** The path of a config file. */
  config?: string;
  /** The path of a saved report. */
  baseline?: string;
  /** Files to write: .json, .html, .md, .xml or .csv. */
  output?: OneOrMore;
}

/** What only the command line supplies. */
export interface Surroundings {
  stdin?: Stdin;
  onProgress?(done: number, total: number): void;
}

export function listOf(value: OneOrMore | undefined): string[] {
  return value === undefined ? [] : [value].flat();
}

export function behaviourOf({ rounding, ftz, saturate }: CastOptions): Partial<Behaviour> {
  const known = ROUNDINGS.find((name) => name === rounding?.toLowerCase());
  if (rounding === undefined || known) return { rounding: known, ftz, saturate };
  throw new InputError(
    `unknown rounding ${quoted(rounding)}.${didYouMean(rounding, ROUNDINGS)}\nThe roundings are ${ROUNDINGS.join(", ")}.`,
  );
}

export function castsOf(options: CastOptions, defaults: readonly string[] = DEFAULT_CASTS): Cast[] {
  return parseCasts(options.formats ?? defaults, behaviourOf(options));
}

export function castWarnings(casts: readonly Cast[]): Warning[] {
  return casts
    .flatMap((cast) => lookalikeWarning(cast) ?? [])
    .map((message) => ({ file: null, code: "ieee-layout", message }));
}

export function threadsOf({ threads }: { threads?: number | string }): number | undefined {
  return threads === undefined ? undefined : parseWhole(threads, "--threads", 1);
}

export function readOptionsOf(
  { dtype, shape, offset, asStored, output }: InputOptions & Pick<JudgingOptions, "output">,
  surroundings: Surroundings,
): ReadOptions {
  return {
    ...surroundings,
    outputs: listOf(output),
    asStored,
    dtype: dtype === undefined ? undefined : parseDtype(dtype),
    shape: shape === undefined ? undefined : parseShape(shape, "--shape"),
    offset: offset === undefined ? undefined : parseWhole(offset, "--offset", 0),
  };
}

export function refuseScaled(casts: readonly Cast[]): void {
  const scaled = casts.find(({ scaling }) => scaling);
  if (!scaled) return;
  const element = isIntegerFormat(scaled.format) ? "" : `, or name its element format, ${scaled.format.name}`;
  throw new InputError(
    `${scaled.id} is a scaled cast: a value's result depends on its neighbours.\nUse scan for it${element}.`,
  );
}
