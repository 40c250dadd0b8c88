/** The gate. Limits hold for each tensor in each cast, never for an average, and equalling one passes. */
import { fits } from "../../measure/figures.js";
import { type Cast, unitRoundoff } from "../../numerics/casts.js";
import type { Matcher } from "../../support/name-globs.js";
import { counted, figure, grouped, overflowText, percent } from "../../support/text.js";
import type { Gate, Tensor, Violation } from "../schema.js";
import type { Situation } from "../situation.js";
import { type Baseline, compareWithBaseline } from "./baseline.js";

const COUNTED_LIMITS = ["overflow", "underflow", "subnormal"] as const;
export const LIMIT_NAMES = [...COUNTED_LIMITS, "l2Error"] as const;

/** Limits are shares. */
export type Rules = Partial<Record<(typeof LIMIT_NAMES)[number], number>> & { check?: boolean };

export interface GateSettings {
  rules: Rules;
  /** Later ones win. */
  overrides: { glob: string; matches: Matcher; rules: Rules }[];
  allowNonFinite: boolean;
  baseline?: Baseline;
}

type Breach = Omit<Violation, "file" | "name" | "cast">;

/** Two shares as percentages, with as many digits as it takes to tell them apart. */
function apart(found: number, allowed: number): [string, string] {
  const exactly = (share: number, digits: number): string => `${Number((share * 100).toPrecision(digits))}%`;
  let digits = 3;
  while (digits < 15 && exactly(found, digits) === exactly(allowed, digits)) digits++;
  return [exactly(found, digits), exactly(allowed, 12)];
}

function* breaches(tensor: Tensor, cast: Cast, rules: Rules, negligible: boolean): Generator<Breach> {
  const figures = tensor.casts[cast.id];
  const l2 = figures.error?.l2 ?? null;
  for (const limit of COUNTED_LIMITS) {
    const allowed = rules[limit];
    const found = figures[limit] / tensor.nonzero;
    if (allowed === undefined || !(found > allowed) || (negligible && limit !== "overflow")) continue;
    const [foundText, allowedText] = apart(found, allowed);
    const amount =
      limit === "overflow" ? overflowText(figures.overflow, figures.firstOverflow) : counted(figures[limit], "value");
    yield { limit, allowed, found, message: `${limit} is ${foundText} (${amount}), over the limit of ${allowedText}` };
  }
  if (negligible && l2 !== null) return;
  if (rules.l2Error !== undefined && (l2 === null || l2 > rules.l2Error)) {
    const [foundText, allowedText] = apart(l2 ?? Infinity, rules.l2Error);
    const message = `L2 error is ${l2 === null ? "∞, from overflow" : foundText}, over the limit of ${allowedText}`;
    yield { limit: "l2Error", allowed: rules.l2Error, found: l2, message };
  }
  if (rules.check && !fits(figures.verdict)) {
    const allowed = unitRoundoff(cast);
    const detail =
      l2 === null
        ? overflowText(figures.overflow, figures.firstOverflow)
        : `L2 error ${figure(l2)}, and ${figure(allowed)} would fit`;
    yield {
      limit: "check",
      allowed,
      found: l2,
      message: `check failed: the verdict is ${figures.verdict} (${detail})`,
    };
  }
}

function asksAnything(rules: Rules): boolean {
  return rules.check === true || LIMIT_NAMES.some((limit) => rules[limit] !== undefined);
}

/** Null when nothing is asked of the tensors. */
export function runGate(tensors: readonly Tensor[], situation: Situation, settings: GateSettings): Gate | null {
  const { overrides, baseline } = settings;
  if (!baseline && ![settings, ...overrides].some(({ rules }) => asksAnything(rules))) return null;
  const violations: Violation[] = [];
  for (const tensor of tensors) {
    const { file, name, nan, inf } = tensor;
    if (nan + inf > 0 && !settings.allowNonFinite) {
      const found = (nan + inf) / tensor.count;
      const message = `holds ${grouped(nan)} NaN and ${grouped(inf)} Inf before any cast (${percent(found)} of its values)`;
      violations.push({ file, name, cast: null, limit: "nonFinite", allowed: 0, found, message });
    }
    const rules: Rules = Object.assign(
      {},
      settings.rules,
      ...overrides.filter(({ matches }) => matches(name)).map((override) => override.rules),
    );
    for (const cast of situation.casts) {
      for (const breach of breaches(tensor, cast, rules, situation.negligible.has(tensor))) {
        violations.push({ file, name, cast: cast.id, ...breach });
      }
    }
  }
  const comparison = baseline && compareWithBaseline(baseline, situation);
  const all = violations.concat(comparison?.violations ?? []);
  return { passed: all.length === 0, ...comparison, violations: all };
}
