/** What one tensor may do in one cast. Equalling a limit passes. */

import { type Place, placeKey } from "../../inputs/matching.js";
import { type CastStats, fits } from "../../measure/stats.js";
import { type Cast, errorLimit } from "../../numerics/casts.js";
import { edgesOf, overflows } from "../../numerics/rounder.js";
import type { Matcher } from "../../support/name-globs.js";
import { counted, figure, overflowText } from "../../support/text.js";
import { estimatedStats } from "../estimates.js";
import { breachOf, type UpdateLoss } from "../optimizer-step.js";
import type { Report, Tensor, Violation } from "../schema.js";
import { bearsRounding, isNoise, type Selection, scaleOf } from "../selection.js";

const COUNTED_LIMITS = ["overflow", "underflow", "subnormal"] as const;

export const LIMIT_NAMES = [...COUNTED_LIMITS, "l2Error"] as const;

/** Limits are shares, but `headroom` is in powers of two. */
export type Rules = Partial<Record<(typeof LIMIT_NAMES)[number], number>> & { check?: boolean; headroom?: number };

export interface Baseline {
  path: string;
  report: Report;
}

export interface GateSettings {
  rules: Rules;
  /** Later ones win. */
  overrides: { glob: string; matches: Matcher; rules: Rules }[];
  /** A gate for a trial alone, which is why `hasGate` does not count it. */
  outputError?: number;
  allowNonFinite: boolean;
  allowUnread: boolean;
  failOnMissing: boolean;
  /** Whether the filters let a name through. What they leave out is not missing. */
  selects?(name: string): boolean;
  baseline?: Baseline;
}

export type Breach = Omit<Violation, "file" | "name" | "cast">;

/** A breach of a rule that allows nothing. */
export function outright(limit: Violation["limit"], message: string, found: number | null = null): Breach {
  return { limit, allowed: 0, found, message };
}

export function violationOf(place: Place & Pick<Tensor, "site">, cast: string | null, breach: Breach): Violation {
  const { file, name, step, site, rank } = place;
  const violation: Violation = { file, name, cast, ...breach };
  if (step !== undefined) violation.step = step;
  if (site) violation.site = site;
  if (rank !== undefined) violation.rank = rank;
  return violation;
}

export function updateViolation(fault: UpdateLoss): Violation {
  const { file, most, cast, harm } = fault;
  const limit = harm === "lost" ? "lostUpdates" : "optimizerState";
  return { file, name: `${most.optimizer}.step`, cast: cast.id, limit, ...breachOf(fault) };
}

/** The same for a result that breaks the same limit at another step. */
export function violationKey(violation: Violation): string {
  return `${placeKey(violation)}\0${violation.cast}\0${violation.limit}\0${violation.allowed}`;
}

/** Two shares as percentages, with as many digits as it takes to tell them apart. */
function apart(found: number, allowed: number): [string, string] {
  const exactly = (share: number, digits: number): string => `${Number((share * 100).toPrecision(digits))}%`;
  let digits = 3;
  while (digits < 15 && exactly(found, digits) === exactly(allowed, digits)) digits++;
  return [exactly(found, digits), exactly(allowed, 12)];
}

/** A tensor in a cast at a loss scale. */
interface CastTensor {
  tensor: Tensor;
  cast: Cast;
  scale: number;
  stats: CastStats;
}

/** A recording has no values to point at, and only estimates how many there are. */
function overflowDetail({ tensor, scale, stats }: CastTensor): string {
  if (tensor.estimated) return `it reaches ${figure(tensor.maxAbs * scale)}`;
  return overflowText(stats.overflow, stats.firstOverflow);
}

function headroomBreach({ tensor, cast, scale, stats }: CastTensor, allowed: number): Breach | undefined {
  const amax = tensor.maxAbs * scale;
  // A scaled cast moves its range to the values.
  if (cast.scaling || amax === 0 || !overflows(amax * 2 ** allowed, cast)) return undefined;
  const found = stats.overflow > 0 ? null : Math.log2(edgesOf(cast).overflow.at / amax);
  const room = found === null ? "none: it overflows" : `${Math.floor(found * 100) / 100} powers of two`;
  const message = `headroom is ${room} (it reaches ${figure(amax)}), under the limit of ${allowed}`;
  return { limit: "headroom", allowed, found, message };
}

export function breaches(subject: CastTensor, rules: Rules, selection: Selection): Breach[] {
  const { tensor, cast, stats } = subject;
  const overflowOnly = selection.overflowOnly.has(tensor);
  const l2 = stats.error?.l2 ?? null;
  const all: Breach[] = [];
  for (const limit of COUNTED_LIMITS) {
    const allowed = rules[limit];
    const found = stats[limit] / tensor.nonzero;
    if (allowed === undefined || !(found > allowed) || (overflowOnly && limit !== "overflow")) continue;
    const [foundText, allowedText] = apart(found, allowed);
    const amount = limit === "overflow" ? overflowDetail(subject) : counted(stats[limit], "value");
    const message = `${limit} is ${foundText} (${amount}), over the limit of ${allowedText}`;
    all.push({ limit, allowed, found, message });
  }
  const tooNear = rules.headroom === undefined ? undefined : headroomBreach(subject, rules.headroom);
  if (tooNear) all.push(tooNear);
  if (isNoise(tensor, stats, selection)) return all;
  if (rules.l2Error !== undefined && !(l2 !== null && l2 <= rules.l2Error)) {
    const [foundText, allowedText] = apart(l2 ?? Infinity, rules.l2Error);
    const message = `L2 error is ${l2 === null ? "∞, from overflow" : foundText}, over the limit of ${allowedText}`;
    all.push({ limit: "l2Error", allowed: rules.l2Error, found: l2, message });
  }
  if (rules.check && !fits(stats.verdict) && !bearsRounding(selection.constants.get(tensor), stats)) {
    const allowed = errorLimit(cast);
    const detail = l2 === null ? overflowDetail(subject) : `L2 error ${figure(l2)}, and ${figure(allowed)} would fit`;
    const message = `check failed: the verdict is ${stats.verdict} (${detail})`;
    all.push({ limit: "check", allowed, found: l2, message });
  }
  return all;
}

export function asksAnything(rules: Rules): boolean {
  return (
    rules.check === true || rules.headroom !== undefined || LIMIT_NAMES.some((limit) => rules[limit] !== undefined)
  );
}

export function hasGate(settings: GateSettings): boolean {
  return settings.baseline !== undefined || [settings, ...settings.overrides].some(({ rules }) => asksAnything(rules));
}

export function rulesFor({ name }: Place, { rules, overrides }: GateSettings): Rules {
  if (overrides.length === 0) return rules;
  const own = overrides.filter(({ matches }) => matches(name)).map((override) => override.rules);
  return Object.assign({}, rules, ...own);
}

/** By estimate, in another cast or at another loss scale than the tensor was measured in. */
export function wouldPass(
  tensor: Tensor,
  cast: Cast,
  selection: Selection,
  settings: GateSettings,
  scale = scaleOf(tensor, selection),
): boolean {
  const stats = estimatedStats(tensor, cast, scale);
  return breaches({ tensor, cast, scale, stats }, rulesFor(tensor, settings), selection).length === 0;
}
