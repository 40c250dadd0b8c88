import { InputError } from "../support/errors.js";
import { checkLimit, type Limit } from "../support/limits.js";
import { didYouMean } from "../support/suggestions.js";
import { quoted } from "../support/text.js";
import {
  BLOCK_FORMATS,
  type BlockFormat,
  defineFormat,
  FORMAT_NAMES,
  type Format,
  INTEGER_FORMATS,
  isIntegerFormat,
  namedFormat,
  PER_TENSOR,
  type Scaling,
} from "./formats.js";

export const ROUNDINGS = ["nearest-even", "nearest-away", "toward-zero"] as const;
export type Rounding = (typeof ROUNDINGS)[number];

export const DEFAULT_CASTS = ["fp16", "bf16", "tf32"];
const SCALING_OPTIONS = ["per-tensor", "per-row", "round-up"];
const PLAIN_OPTIONS = [...ROUNDINGS, "saturate", "ftz", ...SCALING_OPTIONS];
const SIZED_OPTION = /^(group|block)-([1-9]\d{0,14})$/;
const CAST_OPTIONS = [...PLAIN_OPTIONS, "group-<n>", "block-<n>"];

export interface Behaviour {
  rounding: Rounding;
  ftz: boolean;
  saturate: boolean;
}

/** A format with its behaviour. Plain data, so that it crosses threads. */
export interface Cast extends Behaviour {
  id: string;
  /** The format as the user names it. For `mxfp4` that is not the name of `format`, its element. */
  name: string;
  format: Format;
  scaling: Scaling | null;
  bitsPerValue: number;
}

function elementFormat(name: string): Format {
  const named = namedFormat(name) ?? INTEGER_FORMATS.find((format) => format.name === name);
  if (named) return named;
  const layout = /^e(\d+)m(\d+)$/.exec(name);
  if (!layout) {
    const hint = name === "fp8" ? " Choose fp8-e4m3 or fp8-e5m2." : didYouMean(name, FORMAT_NAMES);
    throw new InputError(`unknown format ${quoted(name)}.${hint}\n"precision-scan formats" lists them all.`);
  }
  const exponentBits = Number(layout[1]);
  const fractionBits = Number(layout[2]);
  if (exponentBits < 2 || exponentBits > 8 || fractionBits < 1 || fractionBits > 23) {
    throw new InputError(`${name} is out of range: eXmY takes 2 to 8 exponent bits and 1 to 23 fraction bits.`);
  }
  return defineFormat(`e${exponentBits}m${fractionBits}`, exponentBits, fractionBits);
}

/** The one of `choices` that the cast names, if any. */
function chosen<T extends string>(choices: readonly T[], options: string[], text: string): T | undefined {
  const named = choices.filter((choice) => options.includes(choice));
  if (named.length > 1) throw new InputError(`${quoted(text)} has both ${named[0]} and ${named[1]}. Choose one.`);
  return named[0];
}

function checkOption(option: string, text: string): void {
  if (PLAIN_OPTIONS.includes(option) || SIZED_OPTION.test(option)) return;
  const kind = /group|block/.exec(option)?.[0];
  const hint = kind
    ? ` Write its size as a whole number from 1, such as ${kind}-128.`
    : didYouMean(option, PLAIN_OPTIONS);
  throw new InputError(
    `unknown option ${quoted(option)} in ${quoted(text)}.${hint}\nThe options are ${CAST_OPTIONS.join(", ")}.`,
  );
}

function scalingOf(option: string | undefined, block: BlockFormat | undefined): Scaling | null {
  if (block) return option === "round-up" ? { ...block.scaling, rule: "octave-up" } : block.scaling;
  if (!option) return null;
  const [, kind, size] = SIZED_OPTION.exec(option) ?? [];
  if (kind === "group") return { ...PER_TENSOR, rows: 1, columns: Number(size), scaleBits: 16 };
  if (kind === "block") return { ...PER_TENSOR, rows: Number(size), columns: Number(size) };
  return option === "per-row" ? { ...PER_TENSOR, rows: 1 } : PER_TENSOR;
}

/** Reads `format[:option]...`. The cast's own options win over `defaults`. */
export function parseCast(text: string, defaults: Partial<Behaviour> = {}): Cast {
  const [typedName, ...options] = text.trim().toLowerCase().split(":");
  const block = BLOCK_FORMATS.find(({ name }) => name === typedName);
  const format = block?.element ?? elementFormat(typedName);
  const name = block?.name ?? format.name;

  for (const option of options) checkOption(option, text);
  const rounding = chosen(ROUNDINGS, options, text) ?? defaults.rounding ?? "nearest-even";
  const saturate = options.includes("saturate") || (defaults.saturate ?? false);
  const ftz = options.includes("ftz") || (defaults.ftz ?? false);
  const sized = new Set(options.filter((option) => SIZED_OPTION.test(option)));
  const scalingOption = chosen([...SCALING_OPTIONS, ...sized], options, text);
  if (scalingOption === "round-up" && block?.scaling.rule !== "octave-down") {
    throw new InputError(`round-up is a rule for the scales of the MX formats, and ${name} is not one.`);
  }
  if (block && scalingOption && scalingOption !== "round-up") {
    throw new InputError(`${name} has its own block scales. Did you mean ${format.name}:${scalingOption}?`);
  }

  const usualScaling = isIntegerFormat(format) ? "per-row" : undefined;
  const scaling = scalingOf(scalingOption ?? usualScaling, block);
  const id = [name];
  if (rounding !== "nearest-even") id.push(rounding);
  if (saturate) id.push("saturate");
  if (ftz) id.push("ftz");
  if (scalingOption && scalingOption !== usualScaling) id.push(scalingOption);
  const bitsPerValue = format.storageBits + (scaling ? scaling.scaleBits / (scaling.rows * scaling.columns) : 0);
  return { id: id.join(":"), name, format, rounding, ftz, saturate, scaling, bitsPerValue };
}

/** The SIMD kernel has room for so many. */
const MOST_CASTS: Limit = { most: 4096, of: "casts", hint: "Scan with fewer at a time." };

/** The names in a comma-separated string, or in a list of those. */
export function castNames(list: string | readonly string[]): string[] {
  const names = [list].flat().flatMap((text) => text.split(",").filter((name) => name.trim() !== ""));
  if (names.length === 0) throw new InputError("no format is selected. Name some, such as fp16,bf16.");
  checkLimit("the list of formats", MOST_CASTS, names.length);
  return names;
}

/** The same cast named twice is kept once, where it first stands. */
export function distinctById<T extends { id: string }>(casts: T[]): T[] {
  return [...new Map(casts.map((cast) => [cast.id, cast])).values()];
}

export function parseCasts(list: string | readonly string[], defaults?: Partial<Behaviour>): Cast[] {
  return distinctById(castNames(list).map((name) => parseCast(name, defaults)));
}

/** Largest relative error of rounding a value in the normal range. For an integer, the L2 error that fits. */
export function unitRoundoff({ format, rounding }: Cast): number {
  return rounding === "toward-zero" ? 2 * format.roundoff : format.roundoff;
}

/**
 * The largest L2 error that fits. Scaled casts of one width are rivals for the same bytes, so they share a limit, which
 * at 8 and at 4 bits is the unit roundoff of E4M3 and of E2M1.
 */
export function errorLimit(cast: Cast): number {
  const { storageBits } = cast.format;
  return cast.scaling && storageBits <= 8 ? 2 ** (-storageBits / 2) : unitRoundoff(cast);
}

/** Whether a finite overflow becomes the largest value, and not Inf or NaN. */
export function clamps({ format, rounding, saturate, scaling }: Cast): boolean {
  return saturate || rounding === "toward-zero" || format.specials === "none" || scaling !== null;
}

/** A cast as JSON output describes it. */
export function summaryOf(cast: Cast): Behaviour & Pick<Cast, "id" | "bitsPerValue"> & { format: string } {
  const { id, name, rounding, ftz, saturate, bitsPerValue } = cast;
  return { id, format: name, rounding, ftz, saturate, bitsPerValue };
}

/** `fp16:ftz` as "FP16:ftz". */
export function castLabel(id: string): string {
  return id.replace(/^[^:]+/, (name) => name.toUpperCase());
}
