/** What a user should know besides the choice. Each finding is worded in one place, as fact, consequence and suggestion. */

import type { Finding } from "../schema.js";
import type { Situation } from "../situation.js";
import { constantOutOfRange, keepConstantWide, maskValue } from "./constant-findings.js";
import {
  activationGradientsNotExamined,
  activationsNotExamined,
  alreadyNarrow,
  onlySavedActivations,
  recordedInFp32,
  weightGradientsNotExamined,
} from "./coverage-findings.js";
import {
  allZeroGradient,
  gradientsMayBeScaled,
  keepMasterWeights,
  negligibleGradient,
  noLossScale,
  scalerSkippedStep,
  secondMomentAlreadyZero,
  secondMomentUnderflow,
} from "./training-findings.js";
import {
  flushMatters,
  infNotKept,
  nonFiniteInput,
  scaledCastSuggested,
  thinHeadroom,
  vanishingCluster,
} from "./value-findings.js";
import type { Rule } from "./wording.js";

/** In the order in which they matter. */
const RULES: [code: string, Finding["severity"], Rule][] = [
  ["non-finite-input", "error", nonFiniteInput],
  ["second-moment-already-zero", "error", secondMomentAlreadyZero],
  ["gradients-may-be-scaled", "warning", gradientsMayBeScaled],
  ["no-loss-scale", "warning", noLossScale],
  ["inf-not-kept", "warning", infNotKept],
  ["constant-out-of-range", "warning", constantOutOfRange],
  ["mask-value", "warning", maskValue],
  ["all-zero-gradient", "warning", allZeroGradient],
  ["second-moment-underflow", "warning", secondMomentUnderflow],
  ["vanishing-cluster", "warning", vanishingCluster],
  ["keep-constant-wide", "warning", keepConstantWide],
  ["thin-headroom", "warning", thinHeadroom],
  ["flush-matters", "warning", flushMatters],
  ["scaler-skipped-step", "info", scalerSkippedStep],
  ["recorded-in-fp32", "info", recordedInFp32],
  ["scaled-cast-suggested", "info", scaledCastSuggested],
  ["keep-master-weights", "info", keepMasterWeights],
  ["negligible-gradient", "info", negligibleGradient],
  ["already-narrow", "info", alreadyNarrow],
  ["activation-gradients-not-examined", "info", activationGradientsNotExamined],
  ["weight-gradients-not-examined", "info", weightGradientsNotExamined],
  ["activations-not-examined", "info", activationsNotExamined],
  ["only-saved-activations", "info", onlySavedActivations],
];

export const FINDING_CODES = RULES.map(([code]) => code);

export function findingsOf(situation: Situation): Finding[] {
  return RULES.flatMap(([code, severity, rule]) => {
    const message = rule(situation);
    return message ? [{ code, severity, message }] : [];
  });
}
