/** The gate. Limits hold for each tensor in each cast, never for an average, and nothing unread passes in silence. */

import type { Cast } from "../../numerics/casts.js";
import { groupBy } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { byteSize, grouped, percent, quoted } from "../../support/text.js";
import type { Assessment } from "../assessment.js";
import { floatingBytes, unreadAmong, whollySkippedRuns } from "../coverage.js";
import type { Scaled } from "../loss-scale.js";
import { thinnedTest } from "../recording/census.js";
import type { Gate, Tensor, Violation } from "../schema.js";
import { countsAsNonFinite, isAtChosenScale, isJudged, scaleOf } from "../selection.js";
import type { Warn } from "../wording.js";
import { compareWithBaseline } from "./baseline.js";
import {
  asksAnything,
  breaches,
  type GateSettings,
  outright,
  rulesFor,
  updateViolation,
  violationKey,
  violationOf,
} from "./limits.js";
import { remedyFor } from "./remedy.js";

/** By `violationKey`: how often a violation comes at the steps that a long run's report omits. */
export type Repeats = ReadonlyMap<string, number>;

export function unreadViolations({ skipped, sorted }: Assessment, { allowUnread }: GateSettings): Violation[] {
  const unread = allowUnread ? [] : unreadAmong(skipped);
  const whole = unread.length > 0 ? floatingBytes(sorted, skipped) : 0;
  return unread.map(({ file, name, reason, bytes }) => {
    const message = `was not read (${reason}${bytes ? `, ${byteSize(bytes)}` : ""})`;
    return { file, name, cast: null, ...outright("unread", message, bytes && bytes / whole) };
  });
}

export function skippedViolations(assessment: Assessment, { allowUnread }: GateSettings): Violation[] {
  const breach = outright("unread", "were not judged, since the loss scaler skipped every recorded step");
  const runs = allowUnread ? [] : whollySkippedRuns(assessment);
  return runs.map(({ ranks: [{ file }] }) => ({ file, name: "the gradients", cast: null, ...breach }));
}

function nonFiniteViolation(tensor: Tensor): Violation {
  const { nan, inf, count, estimated } = tensor;
  const found = (nan + inf) / count;
  const message = `holds ${grouped(nan)} NaN and ${grouped(inf)} Inf ${estimated ? "in the run" : "before any cast"} (${percent(found)} of its values)`;
  return violationOf(tensor, null, outright("nonFinite", message, found));
}

/** A recording's gradients are gated at a scale of our choosing, so there has to be one. By the tensor to blame. */
function closedWindows({ stepWindows, hasFp16 }: Scaled): Map<Tensor, Violation> {
  const closed = new Map<Tensor, Violation>();
  for (const { cast, minSetBy, maxSetBy, log2Min, log2Max } of hasFp16 ? stepWindows : []) {
    if (log2Min <= log2Max || !isAtChosenScale(minSetBy)) continue;
    const message = `no loss scale suits the step: this needs at least 2^${log2Min}, and ${quoted(maxSetBy.name)} overflows above 2^${log2Max}`;
    closed.set(minSetBy, violationOf(minSetBy, cast.id, outright("lossScale", message)));
  }
  return closed;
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

/** Gives a long run's violations their counts, and tells whether all of those are known. */
function countRepeats(violations: Violation[], assessment: Assessment, repeats: Repeats | undefined): boolean {
  const own = violations.filter(thinnedTest(assessment)).filter(({ limit }) => limit !== "missing");
  let isCounted = true;
  for (const [key, [first]] of groupBy(own, violationKey)) {
    if (repeats?.has(key)) first.repeats = repeats.get(key);
    // What a baseline allows differs from step to step, and only the first has the count.
    else isCounted &&= first.limit === "baseline";
  }
  return isCounted;
}

export function runGate(
  assessment: Assessment,
  settings: GateSettings,
  repeats: Repeats | undefined,
  warn: Warn,
): Gate {
  const { baseline } = settings;
  if (assessment.tensors.length === 0) {
    throw new InputError(
      "the gate has nothing to judge: every selected result is kept in float32, or is of a skipped step.\nSelect some that the run has in 16 bits.",
    );
  }
  const comparison = baseline && compareWithBaseline(baseline, assessment, settings, warn);
  const ofTensors = [...tensorViolations(assessment, settings), ...(comparison?.violations ?? [])];
  if (!countRepeats(ofTensors, assessment, repeats)) {
    const message =
      "the verdict holds for every step, but only the violations at the retained steps are listed. Scan the recording with these limits to count them all.";
    warn("violations-not-counted", message);
  }
  const ofUpdates = assessment.updateFaults.map(updateViolation).filter((one) => rulesFor(one, settings).check);
  const unread = [...unreadViolations(assessment, settings), ...skippedViolations(assessment, settings)];
  const violations = [...unread, ...ofTensors, ...ofUpdates];
  const remedy = remedyFor(violations, assessment, settings);
  return { passed: violations.length === 0, ...comparison, violations, ...(remedy && { remedy }) };
}
