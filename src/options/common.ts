/** Reads the options that commands share. `library.ts` states their types, once for flags and library. */

import type { Stdin } from "../bytes/files.js";
import type { ReadOptions } from "../inputs/inputs.js";
import {
  type Behaviour,
  type Cast,
  castNames,
  DEFAULT_CASTS,
  parseCast,
  parseCasts,
  ROUNDINGS,
} from "../numerics/casts.js";
import { FORMATS, isIntegerFormat } from "../numerics/formats.js";
import { isRecipeId, RECIPE_IDS } from "../numerics/recipes.js";
import { InputError, type Warning } from "../support/errors.js";
import { didYouMean } from "../support/suggestions.js";
import { quoted } from "../support/text.js";
import { parseDtype } from "../tensor/dtypes.js";
import type { ScanOptions } from "./library.js";
import { parseShape, parseWhole } from "./quantities.js";

/** A command reads those that its flags give. */
export type Options = ScanOptions;

/** What only the command line supplies. */
export interface Surroundings {
  stdin?: Stdin;
  shownAs?(path: string): string;
  onProgress?(done: number, total: number): void;
  /** Shows one line in place of the last, or with undefined none. Set only where somebody is watching. */
  onStatus?(status: string | undefined): void;
}

export function listOf(value: string | readonly string[] | undefined): string[] {
  return value === undefined ? [] : [value].flat();
}

export function behaviourOf({ rounding, ftz, saturate }: Pick<Options, keyof Behaviour>): Partial<Behaviour> {
  const known = ROUNDINGS.find((name) => name === rounding?.toLowerCase());
  if (rounding === undefined || known) return { rounding: known, ftz, saturate };
  throw new InputError(
    `unknown rounding ${quoted(rounding)}.${didYouMean(rounding, ROUNDINGS)}\nThe roundings are ${ROUNDINGS.join(", ")}.`,
  );
}

export function castsOf(options: Options, defaults: readonly string[] = DEFAULT_CASTS): Cast[] {
  return parseCasts(options.formats ?? defaults, behaviourOf(options));
}

function formatName(typed: string): string {
  const name = typed.trim().toLowerCase();
  if (isRecipeId(name)) return name;
  try {
    return parseCast(name).id;
  } catch (error) {
    const hint = name.includes(":") && didYouMean(name, RECIPE_IDS);
    throw hint ? new InputError(`unknown recipe ${quoted(typed)}.${hint}`) : error;
  }
}

/** Each is a recipe's id or a cast's. */
export function formatNames(formats: string | readonly string[]): string[] {
  return castNames(formats).map(formatName);
}

/** For a bare layout such as `e4m3`, whose range differs from the hardware format of that name. */
export function castWarnings(casts: readonly Cast[]): Warning[] {
  return casts.flatMap(({ format }) => {
    const hardware = FORMATS.find(({ name }) => name.endsWith(`-${format.name}`));
    if (!hardware || hardware.max === format.max) return [];
    const message = `${format.name} is the IEEE-style layout, which has Inf and stops at ${format.max}. You probably mean ${hardware.name}, which reaches ${hardware.max}.`;
    return { file: null, code: "ieee-layout", message };
  });
}

export function threadsOf({ threads }: Options): number | undefined {
  return threads === undefined ? undefined : parseWhole(threads, "--threads", 1);
}

export function readOptionsOf(
  { dtype, shape, offset, asStored, output }: Options,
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
