/** The settings of a scan, its advice and its gate, from the options and the config together. */

import { filterOf } from "../inputs/filter.js";
import { type Cast, DEFAULT_CASTS } from "../numerics/casts.js";
import { isRecipeId, RECIPES } from "../numerics/recipes.js";
import { DEFAULT_BUDGET } from "../report/advice.js";
import type { Judging } from "../report/assemble.js";
import { LIMIT_NAMES, type Rules } from "../report/gate/limits.js";
import { parseRoleRule } from "../report/roles.js";
import type { Scan } from "../report/scan-inputs.js";
import { InputError } from "../support/errors.js";
import { globMatcher } from "../support/name-globs.js";
import { castsOf, castWarnings, formatNames, listOf, type Options, threadsOf } from "./common.js";
import type { Config } from "./config.js";
import { parseOctaves, parseScale, parseShare } from "./quantities.js";

export async function configOf({ config }: Options): Promise<Config> {
  return config === undefined ? {} : (await import("./config.js")).loadConfig(config);
}

/** A trial's recording is measured in the formats of its recipes. */
export function rangeCastsOf(options: Options, defaults: readonly string[] = DEFAULT_CASTS): Cast[] {
  const names = formatNames(options.formats ?? defaults);
  return castsOf({ ...options, formats: names.map((name) => (isRecipeId(name) ? RECIPES[name].format : name)) });
}

function rulesOf(limits: Config["limits"], check: boolean | undefined): Rules {
  const rules: Rules = check === undefined ? {} : { check };
  for (const limit of LIMIT_NAMES) {
    if (limits?.[limit] !== undefined)
      rules[limit] = parseShare(limits[limit], `--max-${limit.replace("Error", "-error")}`);
  }
  if (limits?.headroom !== undefined) rules.headroom = parseOctaves(limits.headroom, "--min-headroom");
  return rules;
}

/** Options win over the config, and its overrides apply on top of both. */
export async function judgingOf(options: Options, config: Config, defaultBudget = DEFAULT_BUDGET): Promise<Judging> {
  const { maxOverflow: overflow, maxUnderflow: underflow, maxSubnormal: subnormal, maxL2Error: l2Error } = options;
  const rules = {
    ...rulesOf(config.limits, config.check),
    ...rulesOf({ overflow, underflow, subnormal, l2Error, headroom: options.minHeadroom }, options.check),
  };
  const overrides = (config.overrides ?? []).flatMap(({ tensors, limits, check }) =>
    listOf(tensors).map(async (glob) => ({ glob, matches: await globMatcher(glob), rules: rulesOf(limits, check) })),
  );
  const path = options.baseline ?? config.baseline;
  const budget = options.budget ?? config.budget;
  const formats = options.formats ?? config.formats;
  const limit = options.maxOutputError ?? config.limits?.outputError;
  const outputError = limit === undefined ? undefined : parseShare(limit, "--max-output-error");
  // A config may ask for it ahead of time, so that the scan that makes the first baseline can run.
  if (options.failOnMissing && !config.failOnMissing && path === undefined)
    throw new InputError("--fail-on-missing needs --baseline, which says what should be there.");
  return {
    budget: budget === undefined ? defaultBudget : parseShare(budget, "--budget"),
    trial: {
      formats: formats === undefined ? undefined : formatNames(formats),
      maxOutputError: outputError,
      isNeeded: options.maxOutputError !== undefined,
    },
    gate: {
      rules,
      outputError,
      overrides: await Promise.all(overrides),
      allowNonFinite: config.allowNonFinite ?? false,
      allowUnread: options.allowUnread ?? config.allowUnread ?? false,
      failOnMissing: options.failOnMissing ?? config.failOnMissing ?? false,
      baseline:
        path === undefined ? undefined : { path, report: await (await import("../report/saved.js")).openReport(path) },
    },
    roles: await Promise.all(listOf(options.role ?? config.role).map(parseRoleRule)),
  };
}

export interface Settings extends Scan {
  options: Options;
}

/** All that can be checked without the inputs. */
export async function settingsOf(given: Options): Promise<Settings> {
  const config = await configOf(given);
  const options: Options = {
    ...config,
    ...Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined)),
  };
  const job = { casts: rangeCastsOf(options), scale: parseScale(options.scale ?? 1, "--scale") };
  const threads = threadsOf(options);
  const filter = await filterOf(options);
  const judging = await judgingOf(options, config);
  const { baseline } = judging.gate;
  if (baseline) (await import("../report/gate/baseline.js")).commonCasts(baseline, job.casts, job.scale);
  return {
    options,
    job,
    threads,
    filter,
    judging,
    hasScale: options.scale !== undefined,
    retainsAll: options.all === true,
    warnings: castWarnings(job.casts),
  };
}
