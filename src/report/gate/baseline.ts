/** Compares a scan with an earlier one. Only a clear worsening counts, so that ordinary steps pass. */

import { matchTensors } from "../../inputs/matching.js";
import { type CastStats, fits, isWorse } from "../../measure/stats.js";
import { type Cast, errorLimit } from "../../numerics/casts.js";
import { greatest, groupBy, oncePer } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { counted, figure, grouped, listed, listedNames, percent, printable, scaleText } from "../../support/text.js";
import type { Assessment } from "../assessment.js";
import { worstShare } from "../optimizer-step.js";
import { thinnedTest } from "../recording/census.js";
import type { Gate, Report, Tensor, Violation } from "../schema.js";
import {
  bearsRounding,
  isAllZero,
  isJudged,
  isNoise,
  isSmallResult,
  negligibleGradients,
  type Selection,
  scaleOf,
} from "../selection.js";
import { foldedList, placeText, type Warn } from "../wording.js";
import { type Baseline, type Breach, type GateSettings, outright, updateViolation, violationOf } from "./limits.js";

/** The casts to compare. It throws for a baseline that cannot be compared, and needs no measurement to tell. */
export function commonCasts({ path, report }: Baseline, casts: readonly Cast[], scale: number): Cast[] {
  const subject = `the baseline ${printable(path)}`;
  if (report.scale !== scale) {
    throw new InputError(
      `${subject} was scanned at scale ${scaleText(report.scale)}, and this scan is at ${scaleText(scale)}.\n` +
        `Pass --scale ${scaleText(report.scale)}, or save a new baseline.`,
    );
  }
  const ids = report.casts.map(({ id }) => id);
  const common = casts.filter(({ id }) => ids.includes(id));
  if (common.length > 0) return common;
  throw new InputError(
    `${subject} has no cast in common with this scan.\nPass -f ${ids.join(",")}, or save a new baseline.`,
  );
}

function described({ verdict, error, overflow }: CastStats): string {
  return `${verdict} (${error ? `L2 error ${figure(error.l2)}` : counted(overflow, "value")})`;
}

/** There is no `before` where the baseline's gate never looked at the tensor, and so accepted nothing of it. */
function regression(now: CastStats, before: CastStats | undefined, cast: Cast): Breach | undefined {
  const found = now.error?.l2 ?? null;
  const wasDegraded = before?.verdict === "degraded";
  const allowed = wasDegraded ? 2 * (before.error?.l2 ?? 0) : errorLimit(cast);
  const breach = (message: string): Breach => ({ limit: "baseline", allowed, found, message });
  if (!fits(now.verdict) && (!before || isWorse(now.verdict, before.verdict)))
    return breach(`went from ${before ? described(before) : "not judged"} in the baseline to ${described(now)}`);
  if (!wasDegraded || found === null || found <= allowed) return undefined;
  return breach(`L2 error more than doubled, from ${figure(before.error?.l2)} in the baseline to ${figure(found)}`);
}

/** By name, where no step has a name twice. */
const stepsByName = oncePer(({ tensors }: Report) => {
  const byName = [...groupBy(tensors, ({ name }) => name)];
  return new Map(byName.filter(([, alike]) => new Set(alike.map(({ step }) => step)).size === alike.length));
});
const noiseIn = oncePer(({ tensors }: Report) => negligibleGradients(tensors));
const thinnedIn = oncePer<Report, ReturnType<typeof thinnedTest>>(thinnedTest);

/** A tensor at a step that the baseline lacks is held to the baseline's nearest step that was not skipped, if any. */
function nearestStep({ step, name }: Tensor, earlier: Report): Tensor | undefined {
  if (step === undefined) return undefined;
  const all = stepsByName(earlier).get(name) ?? [];
  const taken = all.filter(({ stepSkipped }) => !stepSkipped);
  return greatest(taken.length > 0 ? taken : all, (other) => -Math.abs((other.step ?? step) - step));
}

function wasNoise(before: Tensor, earlier: Report): boolean {
  return noiseIn(earlier).has(before) || isSmallResult(before);
}

/** Each recording's gradients are at the scale that suits it, as they would be under a scaler. */
function isComparable(tensor: Tensor, before: Tensor, earlier: Report, selection: Selection): boolean {
  return scaleOf(tensor, selection) === scaleOf(before, earlier) || Boolean(tensor.estimated && before.estimated);
}

function worsenings(tensor: Tensor, before: Tensor, earlier: Report, selection: Selection): Violation[] {
  const violations: Violation[] = [];
  if (isAllZero(tensor) && before.nonzero > 0 && !wasNoise(before, earlier)) {
    const message = `has become all zero, from ${counted(before.nonzero, "non-zero value")} in the baseline`;
    const allowed = before.zeros / before.count;
    violations.push(violationOf(tensor, null, { limit: "baseline", allowed, found: 1, message }));
  }
  for (const cast of isComparable(tensor, before, earlier, selection) ? selection.casts : []) {
    const now = tensor.casts[cast.id];
    if (bearsRounding(selection.constants.get(tensor), now) || isNoise(tensor, now, selection)) continue;
    const accepted = isJudged(before) ? before.casts[cast.id] : undefined;
    const worse = earlier.casts.some(({ id }) => id === cast.id) && regression(now, accepted, cast);
    if (worse) violations.push(violationOf(tensor, cast.id, worse));
  }
  return violations;
}

/** A step that a long baseline omits may have been as bad as its worst, so only what is worse than that counts. */
function violationsAgainst(tensor: Tensor, before: Tensor, earlier: Report, selection: Selection): Violation[] {
  const violations = worsenings(tensor, before, earlier, selection);
  if (violations.length === 0 || before.step === tensor.step || !thinnedIn(earlier)(before)) return violations;
  const others = (stepsByName(earlier).get(before.name) ?? []).map((other) =>
    worsenings(tensor, other, earlier, selection),
  );
  return violations.filter(({ cast }) => others.every((found) => found.some((other) => other.cast === cast)));
}

/** Those of one step of a long run. */
export function baselineViolations({ report }: Baseline, step: Selection): Violation[] {
  return step.tensors.flatMap((tensor) => {
    const before = nearestStep(tensor, report);
    return before ? violationsAgainst(tensor, before, report, step) : [];
  });
}

/** Each of the tensors that has a twin in the baseline, with that twin. */
function matchesIn({ path, report }: Baseline, tensors: readonly Tensor[]): Map<Tensor, Tensor> {
  const matches = matchTensors(tensors, report.tensors);
  for (const tensor of tensors) {
    const twin = matches.get(tensor);
    const nearest = (!twin || (twin.stepSkipped && !tensor.stepSkipped)) && nearestStep(twin ?? tensor, report);
    if (nearest) matches.set(tensor, nearest);
  }
  if (matches.size > 0) return matches;
  throw new InputError(
    `no tensor matches the baseline ${printable(path)}: it has ${listedNames(report.tensors)}, and this scan has ${listedNames(tensors)}.\n` +
      "Tensors match by name, and by file or step too where a name repeats.",
  );
}

/** The baseline's tensors that nothing was matched with. A step that this run did not record is none. */
function absentFrom(matched: Set<Tensor>, { tensors }: Report): Tensor[] {
  const overSteps = new Set([...matched].filter(({ step }) => step !== undefined).map(({ name }) => name));
  return tensors.filter((tensor) => !matched.has(tensor) && !(tensor.step !== undefined && overSteps.has(tensor.name)));
}

/** The faults of the optimizer's step whose share has more than doubled. */
function updateRegressions({ updateFaults }: Assessment, { runs = [] }: Report, common: Cast[]): Violation[] {
  return updateFaults.flatMap((fault): Violation[] => {
    const before = common.includes(fault.cast) ? worstShare(runs, fault.cast, fault.harm) : null;
    if (before === null || fault.share <= 2 * before) return [];
    const { allowed, message, ...violation } = updateViolation(fault);
    const against = `${message}, against ${percent(before)} in the baseline`;
    return [{ ...violation, limit: "baseline", allowed: Math.max(allowed, 2 * before), message: against }];
  });
}

/** Ordinary steps differ by a few powers of two. */
const MOST_GROWTH = 256;

/** What the comparison does not cover, or lets pass, is warned of. */
export function compareWithBaseline(
  baseline: Baseline,
  assessment: Assessment,
  { failOnMissing, selects = () => true }: GateSettings,
  warn: Warn,
): Omit<Gate, "passed"> {
  const { path, report: earlier } = baseline;
  const { sorted, casts, scale } = assessment;
  const common = commonCasts(baseline, casts, scale);
  const matches = matchesIn(baseline, sorted);
  const violations: Violation[] = [];
  const rescaled: Tensor[] = [];
  const grown: { tensor: Tensor; from: number }[] = [];
  for (const tensor of assessment.listed) {
    const before = matches.get(tensor);
    if (!before || !isJudged(tensor)) continue;
    violations.push(...violationsAgainst(tensor, before, earlier, assessment));
    const from = before.maxAbs;
    if (from > 0 && tensor.maxAbs > from * MOST_GROWTH && !wasNoise(before, earlier)) grown.push({ tensor, from });
    if (!isComparable(tensor, before, earlier, assessment)) rescaled.push(tensor);
  }
  if (rescaled.length === matches.size) {
    throw new InputError(
      `the baseline ${printable(path)} has every tensor at another loss scale, so nothing can be compared.\nSave a new one.`,
    );
  }

  violations.push(...updateRegressions(assessment, earlier, common));

  const added = sorted.filter((tensor) => !matches.has(tensor));
  const newCasts = casts.filter((cast) => !common.includes(cast));
  const lacks = newCasts.length > 0 ? [listed(newCasts.map(({ id }) => id))] : [];
  if (2 * added.length > sorted.length) lacks.push(`${grouped(added.length)} of the ${grouped(sorted.length)} tensors`);
  if (lacks.length > 0) {
    const message = `the baseline has no figures for ${lacks.join(", or for ")}, so nothing is compared there.`;
    warn("baseline-partial", message, path);
  }
  const unfit = added.filter((tensor) => isJudged(tensor) && Object.values(tensor.casts).some(({ error }) => !error));
  if (unfit.length > 0) {
    const message = `an overflow in ${foldedList(unfit)} is not compared, since the baseline lacks that name. Add --check to gate it.`;
    warn("baseline-partial", message, path);
  }
  const absent = absentFrom(new Set(matches.values()), earlier);
  const missing = absent.filter(({ name }) => selects(name));
  if (failOnMissing) {
    const breach = outright("missing", "is in the baseline, and not in the input", 1);
    for (const tensor of missing) violations.push(violationOf(tensor, null, breach));
  } else if (missing.length > 0) {
    const message = `the input lacks ${counted(missing.length, "tensor")} of the baseline: ${foldedList(missing)}. --fail-on-missing makes that a failure.`;
    warn("baseline-missing", message, path);
  }
  if (rescaled.length > 0) {
    const message = `the baseline has ${foldedList(rescaled)} at another loss scale, so nothing is compared there. Save a new one.`;
    warn("baseline-scale-differs", message, path);
  }
  if (grown.length > 0) {
    const { tensor, from } = greatest(grown, (one) => one.tensor.maxAbs / one.from);
    const message =
      `the range of ${counted(grown.length, "tensor")} grew by over ${MOST_GROWTH}x since the baseline: ${placeText(tensor)} from ` +
      `${figure(from)} to ${figure(tensor.maxAbs)}. --min-headroom sets a limit.`;
    warn("baseline-range-grew", message, path);
  }
  const places = (list: Tensor[]): Gate["newTensors"] => list.map(({ file, name }) => ({ file, name }));
  return { violations, newTensors: places(added), missingTensors: places(absent) };
}
