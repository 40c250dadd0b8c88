/** The gate. Limits hold for each tensor in each cast, never for an average, and nothing unread passes in silence. */

import type { Cast } from "../../numerics/casts.js";
import { groupBy } from "../../support/collections.js";
import { InputError, type Warning } from "../../support/errors.js";
import { byteSize, grouped, percent, quoted } from "../../support/text.js";
import type { Assessment } from "../assessment.js";
import { floatingBytes, unreadAmong } from "../coverage.js";
import { type Scaled, widthOf } from "../loss-scale.js";
import { harmText, MOST_LOST_SHARE } from "../optimizer-step.js";
import { thinnedTest } from "../recording/census.js";
import type { Gate, Tensor, Violation } from "../schema.js";
import { countsAsNonFinite, isAtChosenScale, isJudged, scaleOf } from "../selection.js";
import { compareTrials, trialRemedy, trialViolations } from "../trial/gate.js";
import { isUpcast } from "../trial/ranges.js";
import type { TrialAssessment } from "../trial/trial.js";
import { compareWithBaseline } from "./baseline.js";
import { asksAnything, breaches, type GateSettings, hasGate, rulesFor, violationKey, violationOf } from "./limits.js";
import { remedyFor } from "./remedy.js";

/** By `violationKey`: how often a violation comes at the steps that a long run's report omits. */
export type Repeats = ReadonlyMap<string, number>;

function unreadViolations({ skipped, sorted }: Assessment): Violation[] {
  const unread = unreadAmong(skipped);
  const whole = unread.length > 0 ? floatingBytes(sorted, skipped) : 0;
  return unread.map(({ file, name, reason, bytes }) => ({
    file,
    name,
    cast: null,
    limit: "unread",
    allowed: 0,
    found: bytes === undefined ? null : bytes / (whole || 1),
    message: `was not read (${reason}${bytes ? `, ${byteSize(bytes)}` : ""})`,
  }));
}

function nonFiniteViolation(tensor: Tensor): Violation {
  const { nan, inf, count, estimated } = tensor;
  const found = (nan + inf) / count;
  const message = `holds ${grouped(nan)} NaN and ${grouped(inf)} Inf ${estimated ? "in the run" : "before any cast"} (${percent(found)} of its values)`;
  return violationOf(tensor, null, { limit: "nonFinite", allowed: 0, found, message });
}

/** A recording's gradients are gated at a scale of our choosing, so there has to be one. By the tensor to blame. */
function closedWindows(assessment: Scaled): Map<Tensor, Violation> {
  const closed = assessment.stepWindows.filter(
    (window) => assessment.hasFp16 && widthOf(window) < 0 && isAtChosenScale(window.minSetBy),
  );
  return new Map(
    closed.map(({ cast, minSetBy, maxSetBy, log2Min, log2Max }) => {
      const message = `no loss scale suits the step: this needs at least 2^${log2Min}, and ${quoted(maxSetBy.name)} overflows above 2^${log2Max}`;
      return [minSetBy, violationOf(minSetBy, cast.id, { limit: "lossScale", allowed: 0, found: null, message })];
    }),
  );
}

export function* tensorViolations(
  assessment: Scaled,
  settings: GateSettings,
  isExcused?: (tensor: Tensor, cast: Cast) => boolean,
): Generator<Violation> {
  const closed = closedWindows(assessment);
  for (const tensor of assessment.listed) {
    if (countsAsNonFinite(tensor) && !settings.allowNonFinite) yield nonFiniteViolation(tensor);
    if (!isJudged(tensor)) continue;
    const rules = rulesFor(tensor, settings);
    const noScale = closed.get(tensor);
    if (noScale && asksAnything(rules)) yield noScale;
    const scale = scaleOf(tensor, assessment);
    for (const cast of assessment.casts) {
      if (isExcused?.(tensor, cast)) continue;
      const subject = { tensor, cast, scale, stats: tensor.casts[cast.id] };
      for (const breach of breaches(subject, rules, assessment)) yield violationOf(tensor, cast.id, breach);
    }
  }
}

/** Gives a long run's violations their counts, and says so if those are not known. */
function countRepeats(violations: Violation[], assessment: Assessment, repeats: Repeats): Warning[] {
  const isThinned = thinnedTest(assessment);
  const own = violations.filter(
    (violation) => isThinned(violation) && !["unread", "missing"].includes(violation.limit),
  );
  let isCounted = true;
  for (const [key, [first]] of groupBy(own, violationKey)) {
    if (repeats.has(key)) first.repeats = repeats.get(key);
    // What a baseline allows differs from step to step, and only the first has the count.
    else isCounted &&= first.limit === "baseline";
  }
  const message =
    "the verdict holds for every step, but only the violations at the retained steps are listed. Scan the recording with these limits to count them all.";
  return isCounted ? [] : [{ file: null, code: "violations-not-counted", message }];
}

function updateViolations({ updateFaults }: Assessment, settings: GateSettings): Violation[] {
  const violations = updateFaults.map(
    (fault): Violation => ({
      file: fault.file,
      name: `${fault.most.optimizer}.step`,
      cast: fault.cast.id,
      limit: fault.harm === "lost" ? "lostUpdates" : "optimizerState",
      allowed: fault.harm === "nonFinite" ? 0 : MOST_LOST_SHARE,
      found: fault.share,
      message: harmText(fault),
      step: fault.step,
    }),
  );
  return violations.filter((violation) => rulesFor(violation, settings).check);
}

/** `--check` asks for the replays' verdicts. A limit on ranges still holds, but for what the code keeps wide. */
function trialGate(
  trial: TrialAssessment,
  assessment: Assessment,
  settings: GateSettings,
): { gate: Gate; warnings: Warning[] } {
  const { baseline, allowUnread, rules } = settings;
  const comparison = baseline && compareTrials(baseline, trial, settings);
  const onRanges = { ...settings, rules: { ...rules, check: false } };
  const violations = [
    ...(allowUnread ? [] : unreadViolations(assessment)),
    ...trialViolations(trial, settings),
    ...tensorViolations(assessment, onRanges, (tensor, cast) => isUpcast(tensor, cast, trial)),
    ...(comparison?.violations ?? []),
  ];
  const remedy = baseline ? undefined : trialRemedy(violations, trial);
  return {
    gate: { passed: violations.length === 0, violations, ...(remedy && { remedy }) },
    warnings: comparison?.warnings ?? [],
  };
}

/** The gate is null when nothing is asked of the tensors. */
export function runGate(
  assessment: Assessment,
  settings: GateSettings,
  repeats: Repeats = new Map(),
): { gate: Gate | null; warnings: Warning[] } {
  const gatesOutputs = settings.outputError !== undefined;
  if (assessment.trial && (gatesOutputs || hasGate(settings))) return trialGate(assessment.trial, assessment, settings);
  if (!hasGate(settings)) {
    const message = "limits.outputError is for a trial, so this input has no gate.";
    return { gate: null, warnings: gatesOutputs ? [{ file: null, code: "output-error-not-measured", message }] : [] };
  }
  if (assessment.tensors.length === 0) {
    throw new InputError(
      "the gate has nothing to judge: every selected result is kept in float32, or is of a skipped step.\nSelect some that the run has in 16 bits.",
    );
  }
  const { baseline, allowUnread } = settings;
  const { warnings = [], ...comparison } = baseline
    ? compareWithBaseline(baseline, assessment, settings)
    : { violations: [] };
  const violations = [
    ...(allowUnread ? [] : unreadViolations(assessment)),
    ...tensorViolations(assessment, settings),
    ...comparison.violations,
  ];
  warnings.push(...countRepeats(violations, assessment, repeats));
  violations.push(...updateViolations(assessment, settings));
  const remedy = remedyFor(violations, assessment, settings);
  return { gate: { passed: violations.length === 0, ...comparison, violations, ...(remedy && { remedy }) }, warnings };
}
