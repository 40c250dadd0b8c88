/** The options that commands share, and their checking. They have the flags' names, in camelCase. */
import type { Config } from "../config.js";
import { InputError } from "../errors.js";
import { globMatcher } from "../names.js";
import {
  type Behaviour,
  type Cast,
  DEFAULT_CASTS,
  lookalikeWarning,
  parseCasts,
  ROUNDINGS,
  type Rounding,
} from "../numerics/casts.js";
import { parseShape, parseShare, parseWhole } from "../quantities.js";
import { parseDtype } from "../read/dtypes.js";
import type { ReadOptions, Warning } from "../read/inputs.js";
import type { Stdin } from "../read/open.js";
import { DEFAULT_BUDGET } from "../report/advice.js";
import type { Judging } from "../report/assemble.js";
import { LIMIT_NAMES, type Rules } from "../report/gate.js";
import { parseRoleRule } from "../report/roles.js";
import { didYouMean, quoted } from "../text.js";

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

export async function configOf({ config }: JudgingOptions): Promise<Config> {
  return config === undefined ? {} : (await import("../config.js")).loadConfig(config);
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

export interface Filter {
  selects(name: string): boolean;
  /** A warning for each glob that has matched nothing so far. */
  unmatched(): Warning[];
}

export async function filterOf(options: InputOptions): Promise<Filter> {
  const globsOf = (
    flag: "include" | "exclude",
  ): Promise<{ flag: string; glob: string; matches(name: string): boolean }[]> =>
    Promise.all(listOf(options[flag]).map(async (glob) => ({ flag, glob, matches: await globMatcher(glob) })));
  const [included, excluded] = [await globsOf("include"), await globsOf("exclude")];
  const unused = new Set([...included, ...excluded]);
  return {
    selects(name) {
      for (const pattern of unused) if (pattern.matches(name)) unused.delete(pattern);
      return (
        (included.length === 0 || included.some(({ matches }) => matches(name))) &&
        !excluded.some(({ matches }) => matches(name))
      );
    },
    unmatched: () =>
      [...unused].map(({ flag, glob }) => ({
        file: null,
        code: "filter-unmatched",
        message: `--${flag} ${quoted(glob)} matches no tensor.`,
      })),
  };
}

export function readOptionsOf({ dtype, shape, offset }: InputOptions, surroundings: Surroundings): ReadOptions {
  return {
    ...surroundings,
    dtype: dtype === undefined ? undefined : parseDtype(dtype),
    shape: shape === undefined ? undefined : parseShape(shape, "--shape"),
    offset: offset === undefined ? undefined : parseWhole(offset, "--offset", 0),
  };
}

function rulesOf(limits: Config["limits"], check: boolean | undefined): Rules {
  const rules: Rules = check === undefined ? {} : { check };
  for (const limit of LIMIT_NAMES) {
    if (limits?.[limit] !== undefined)
      rules[limit] = parseShare(limits[limit], `--max-${limit.replace("Error", "-error")}`);
  }
  return rules;
}

/** Options win over the config, and its overrides apply on top of both. */
export async function judgingOf(
  options: JudgingOptions,
  config: Config,
  defaultBudget = DEFAULT_BUDGET,
): Promise<Judging> {
  const { maxOverflow: overflow, maxUnderflow: underflow, maxSubnormal: subnormal, maxL2Error: l2Error } = options;
  const rules = {
    ...rulesOf(config.limits, config.check),
    ...rulesOf({ overflow, underflow, subnormal, l2Error }, options.check),
  };
  const overrides = (config.overrides ?? []).flatMap(({ tensors, limits, check }) =>
    listOf(tensors).map(async (glob) => ({ glob, matches: await globMatcher(glob), rules: rulesOf(limits, check) })),
  );
  const [path, budget] = [options.baseline ?? config.baseline, options.budget ?? config.budget];
  return {
    budget: budget === undefined ? defaultBudget : parseShare(budget, "--budget"),
    gate: {
      rules,
      overrides: await Promise.all(overrides),
      allowNonFinite: config.allowNonFinite ?? false,
      baseline:
        path === undefined ? undefined : { path, report: await (await import("../report/saved.js")).openReport(path) },
    },
    roles: await Promise.all(listOf(options.role ?? config.role).map(parseRoleRule)),
  };
}

export function refuseScaled(casts: readonly Cast[]): void {
  const scaled = casts.find(({ scaling }) => scaling);
  if (!scaled) return;
  throw new InputError(
    `${scaled.id} is a scaled cast: a value's result depends on its neighbours.\n` +
      `Use scan for it, or name its element format, ${scaled.format.name}.`,
  );
}
