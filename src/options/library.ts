/**
 * What a program gives the library. The package's declarations lead here, so what this file exports may not name
 * the commands' own types: those lead on to Node's, which a user need not have.
 */

import { z } from "zod";
import type { ArrayInput } from "../inputs/array-input.js";
import { ROUNDINGS, type Rounding } from "../numerics/casts.js";
import { InputError } from "../support/errors.js";
import { didYouMean } from "../support/suggestions.js";
import { quoted } from "../support/text.js";

/** A file, a folder, a glob, or an array in memory. */
export type Input = string | ArrayInput;

// Only types are checked here. Values are read by the same code as the flags', and so refused in the same words.
const flag = z.boolean("true or false");
const text = z.string("a string");
const texts = z.union([text, z.array(text).readonly()], "a string or a list of strings");
const quantity = z.union([z.number(), z.string()], "a number or a string");
const isText = (value: unknown): boolean => typeof value === "string";

/** Null is refused for these, since a limit that went missing on its way here must not pass as no limit. */
const gateOptions = {
  /** Fail unless every verdict is exact or fits. */
  check: flag,
  /** A share, as are the other maxima: 0.005 or "0.5%". */
  maxOverflow: quantity,
  maxUnderflow: quantity,
  maxSubnormal: quantity,
  maxL2Error: quantity,
  /** For a saved trial. */
  maxOutputError: quantity,
  /** The octaves that must be left between a tensor's largest value and the format's. */
  minHeadroom: quantity,
  /** Fail if the input lacks a tensor that the baseline has. */
  failOnMissing: flag,
  /** The path of a config file. */
  config: text,
};

const schema = z
  .object({
    /** Casts such as "fp16" or "fp8-e4m3:per-tensor". The default is fp16, bf16 and tf32. */
    formats: texts,
    rounding: z.custom<Rounding>(isText, `one of ${ROUNDINGS.join(", ")}`),
    ftz: flag,
    saturate: flag,
    /** The loss scale: 1024, "2^10" or "2**10". */
    scale: quantity,
    threads: quantity,
    /** Globs on tensor names. */
    include: texts,
    exclude: texts,
    /** The type of a raw dump, or of bits that were saved as integers or void. */
    dtype: text,
    shape: z.custom<string | readonly number[]>(),
    offset: quantity,
    /** Scan a quantised tensor's codes and scales, and not the weight that they stand for. */
    asStored: flag,
    /** Each is `[<glob>=]<role>`. */
    role: texts,
    /** The L2 error that the advice may spend. */
    budget: quantity,
    ...gateOptions,
    /** Let data that was not read pass the gate. */
    allowUnread: flag,
    /** The path of a saved report. */
    baseline: text,
    /** Retain every step of a long recording. */
    all: flag,
    /** Files to write: .json, .html, .md, .xml or .csv. */
    output: texts,
  })
  .partial();

type Options = z.output<typeof schema>;

/** The flags' names, in camelCase. */
export interface ScanOptions extends Options {}

/** These flags only change what is printed, and the library prints nothing. */
const IGNORED = ["quiet", "json"];

function shown(value: unknown): string {
  if (typeof value === "string") return quoted(value);
  if (Array.isArray(value)) return "a list with something else in it";
  return typeof value === "object" && value !== null ? "an object" : String(value);
}

export function checkOptions(given: unknown): ScanOptions {
  if (typeof given !== "object" || given === null || Array.isArray(given))
    throw new InputError("the options must be an object, such as { check: true }.");
  const known = [...Object.keys(schema.shape), ...IGNORED];
  const unknown = Object.keys(given).find((key) => !known.includes(key));
  if (unknown !== undefined) throw new InputError(`unknown option ${quoted(unknown)}.${didYouMean(unknown, known)}`);
  const options = Object.fromEntries(
    Object.entries(given).filter(([key, value]) => value !== null || key in gateOptions),
  );
  const { data, error } = schema.safeParse(options);
  if (data) return data;
  const [{ path, message }] = error.issues;
  const key = String(path[0]);
  throw new InputError(`the option ${key} must be ${message}, and is ${shown(options[key])}.`);
}
