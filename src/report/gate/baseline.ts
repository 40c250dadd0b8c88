/** Compares a scan with an earlier one. Only a clear worsening counts, so that ordinary steps pass. */

import { matchTensors } from "../../inputs/matching.js";
import { type CastStats, fits, isWorse } from "../../measure/stats.js";
import { type Cast, errorLimit } from "../../numerics/casts.js";
import { greatest, groupBy, oncePer } from "../../support/collections.js";
import { InputError, type Warning } from "../../support/errors.js";
import { counted, figure, grouped, listed, listedNames, printable, scaleText } from "../../support/text.js";
import type { Assessment } from "../assessment.js";
import { bearsRounding, hasOverflowed, isSmallResult, negligibleGradients } from "../noise.js";
import { thinnedTest } from "../recording/census.js";
import type { Gate, Report, Tensor, Violation } from "../schema.js";
import { isJudged, type Selection, scaleOf } from "../selection.js";
import { foldedList, placeText } from "../wording.js";
import { type Baseline, type GateSettings, violationOf } from "./limits.js";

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

function regression(
  now: CastStats,
  before: CastStats,
  cast: Cast,
): Pick<Violation, "allowed" | "found" | "message"> | undefined {
  const found = now.error?.l2 ?? null;
  const wasDegraded = before.verdict === "degraded";
  const allowed = wasDegraded ? 2 * (before.error?.l2 ?? 0) : errorLimit(cast);
  if (!fits(now.verdict) && isWorse(now.verdict, before.verdict)) {
    return { allowed, found, message: `went from ${described(before)} in the baseline to ${described(now)}` };
  }
  if (!wasDegraded || found === null || found <= allowed) return undefined;
  return {
    allowed,
    found,
    message: `L2 error more than doubled, from ${figure(before.error?.l2)} in the baseline to ${figure(found)}`,
  };
}

/** Ordinary steps differ by a few powers of two. */
const MOST_GROWTH = 256;

function vanished(tensor: Tensor, before: Tensor): Violation | undefined {
  if (tensor.count === 0 || tensor.zeros < tensor.count || before.nonzero === 0) return undefined;
  const message = `has become all zero, from ${counted(before.nonzero, "non-zero value")} in the baseline`;
  return violationOf(tensor, null, { limit: "baseline", allowed: before.zeros / before.count, found: 1, message });
}

interface Gaps {
  casts: Cast[];
  added: Tensor[];
  missing: Tensor[];
  rescaled: Tensor[];
  grown: [now: Tensor, before: Tensor][];
}

/** What the comparison does not cover, or lets pass, is said. */
function warningsOf({ casts, added, missing, rescaled, grown }: Gaps, { sorted }: Assessment, file: string): Warning[] {
  const warnings: Warning[] = [];
  const lacks = casts.length > 0 ? [listed(casts.map(({ id }) => id))] : [];
  if (2 * added.length > sorted.length) lacks.push(`${grouped(added.length)} of the ${grouped(sorted.length)} tensors`);
  if (lacks.length > 0) {
    const message = `the baseline has no figures for ${lacks.join(", or for ")}, so nothing is compared there.`;
    warnings.push({ file, code: "baseline-partial", message });
  }
  const unfit = added.filter((tensor) => isJudged(tensor) && Object.values(tensor.casts).some(({ error }) => !error));
  if (unfit.length > 0) {
    const message = `an overflow in ${foldedList(unfit)} is not compared, since the baseline lacks that name. Add --check to gate it.`;
    warnings.push({ file, code: "baseline-partial", message });
  }
  if (missing.length > 0) {
    const message = `the input lacks ${counted(missing.length, "tensor")} of the baseline: ${foldedList(missing)}. --fail-on-missing makes that a failure.`;
    warnings.push({ file, code: "baseline-missing", message });
  }
  if (rescaled.length > 0) {
    const message = `the baseline has ${foldedList(rescaled)} at another loss scale, so nothing is compared there. Save a new one.`;
    warnings.push({ file, code: "baseline-scale-differs", message });
  }
  if (grown.length > 0) {
    const [now, before] = greatest(grown, ([tensor, earlier]) => tensor.maxAbs / earlier.maxAbs);
    const message =
      `the range of ${counted(grown.length, "tensor")} grew by over ${MOST_GROWTH}x since the baseline: ${placeText(now)} from ` +
      `${figure(before.maxAbs)} to ${figure(now.maxAbs)}. --min-headroom sets a limit.`;
    warnings.push({ file, code: "baseline-range-grew", message });
  }
  return warnings;
}

/** By name, where no step has a name twice. */
const stepsByName = oncePer(({ tensors }: Report) => {
  const byName = [...groupBy(tensors, ({ name }) => name)];
  return new Map(byName.filter(([, alike]) => new Set(alike.map(({ step }) => step)).size === alike.length));
});
const noiseIn = oncePer(({ tensors }: Report) => negligibleGradients(tensors));
const thinnedIn = oncePer<Report, ReturnType<typeof thinnedTest>>(thinnedTest);

/** A tensor at a step that the baseline lacks is held to the baseline's nearest step. */
function nearestStep({ step, name }: Tensor, earlier: Report): Tensor | undefined {
  if (step === undefined) return undefined;
  return greatest(stepsByName(earlier).get(name) ?? [], (other) => -Math.abs((other.step ?? step) - step));
}

function wasNoise(before: Tensor, earlier: Report): boolean {
  return noiseIn(earlier).has(before) || isSmallResult(before);
}

/** Each recording's gradients are at the scale that suits it, as they would be under a scaler. */
function isComparable(tensor: Tensor, before: Tensor, earlier: Report, selection: Selection): boolean {
  return scaleOf(tensor, selection) === scaleOf(before, earlier) || Boolean(tensor.estimated && before.estimated);
}

function worsenings(tensor: Tensor, before: Tensor, earlier: Report, selection: Selection): Violation[] {
  const { overflowOnly, constants, casts } = selection;
  const zeroed = wasNoise(before, earlier) ? undefined : vanished(tensor, before);
  const violations = zeroed ? [zeroed] : [];
  for (const cast of isComparable(tensor, before, earlier, selection) ? casts : []) {
    const now = tensor.casts[cast.id];
    if (bearsRounding(constants.get(tensor), now) || (overflowOnly.has(tensor) && !hasOverflowed(tensor, now)))
      continue;
    const isShared = earlier.casts.some(({ id }) => id === cast.id);
    const worse = isShared && regression(now, before.casts[cast.id], cast);
    if (worse) violations.push(violationOf(tensor, cast.id, { limit: "baseline", ...worse }));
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

export function compareWithBaseline(
  baseline: Baseline,
  assessment: Assessment,
  { failOnMissing, selects = () => true }: GateSettings,
): Omit<Gate, "passed"> & { warnings: Warning[] } {
  const { sorted } = assessment;
  const earlier = baseline.report.tensors;
  const casts = commonCasts(baseline, assessment.casts, assessment.scale);
  const matches = matchTensors(sorted, earlier);
  for (const tensor of sorted) {
    const nearest = matches.has(tensor) ? undefined : nearestStep(tensor, baseline.report);
    if (nearest) matches.set(tensor, nearest);
  }
  if (matches.size === 0) {
    throw new InputError(
      `no tensor matches the baseline ${printable(baseline.path)}: it has ${listedNames(earlier)}, and this scan has ${listedNames(sorted)}.\n` +
        "Tensors match by name, and by file or step too where a name repeats.",
    );
  }
  const matched = new Set(matches.values());
  // A step that this run did not record is no missing tensor.
  const overSteps = new Set([...matched].filter(({ step }) => step !== undefined).map(({ name }) => name));
  const absent = earlier.filter(
    (tensor) => !matched.has(tensor) && !(tensor.step !== undefined && overSteps.has(tensor.name)),
  );
  const gaps: Gaps = {
    casts: assessment.casts.filter((cast) => !casts.includes(cast)),
    added: sorted.filter((tensor) => !matches.has(tensor)),
    missing: absent.filter(({ name }) => selects(name)),
    rescaled: [],
    grown: [],
  };
  const violations: Violation[] = [];
  for (const tensor of assessment.listed.filter(isJudged)) {
    const before = matches.get(tensor);
    if (!before) continue;
    violations.push(...violationsAgainst(tensor, before, baseline.report, assessment));
    if (!wasNoise(before, baseline.report) && before.maxAbs > 0 && tensor.maxAbs > before.maxAbs * MOST_GROWTH)
      gaps.grown.push([tensor, before]);
    if (!isComparable(tensor, before, baseline.report, assessment)) gaps.rescaled.push(tensor);
  }
  if (gaps.rescaled.length === matches.size) {
    throw new InputError(
      `the baseline ${printable(baseline.path)} has every tensor at another loss scale, so nothing can be compared.\nSave a new one.`,
    );
  }
  const isMissing = {
    limit: "missing",
    allowed: 0,
    found: 1,
    message: "is in the baseline, and not in the input",
  } as const;
  for (const tensor of failOnMissing ? gaps.missing.splice(0) : [])
    violations.push(violationOf(tensor, null, isMissing));
  const places = (list: Tensor[]): Gate["newTensors"] => list.map(({ file, name }) => ({ file, name }));
  return {
    violations,
    newTensors: places(gaps.added),
    missingTensors: places(absent),
    warnings: warningsOf(gaps, assessment, baseline.path),
  };
}
