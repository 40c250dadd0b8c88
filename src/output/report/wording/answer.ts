/** The few sentences that every kind of report opens with. They are plain text, with names made printable. */

import { fits, type Verdict } from "../../../measure/stats.js";
import { type Cast, castLabel, unitRoundoff } from "../../../numerics/casts.js";
import { keepsInf } from "../../../numerics/rounder.js";
import type { Assessed } from "../../../report/assemble.js";
import type { Assessment } from "../../../report/assessment.js";
import { type CastScore, type Obstacle, turnsInfToNan } from "../../../report/choice.js";
import { isIncomplete, unreadAmong, unreadShare } from "../../../report/coverage.js";
import type { FindingCode } from "../../../report/findings/findings.js";
import { GAP_NAMES } from "../../../report/findings/notes.js";
import { faultText, KEEP_MASTER_WEIGHTS } from "../../../report/findings/warnings.js";
import { isInOwnType, type UpdateLoss } from "../../../report/optimizer-step.js";
import type { Finding } from "../../../report/schema.js";
import { decidingFor, followsLossScale } from "../../../report/selection.js";
import { foldedList } from "../../../report/wording.js";
import { clipped, digits, figure, listed, percent, printable, quoted, scaleText } from "../../../support/text.js";
import type { Tone } from "../../terminal/layout.js";
import type { Answer } from "../../view.js";
import { scalerLine, windowSentences } from "./scale-advice.js";
import { headroomClause, tensorNoun, valueNoun, verdictOf } from "./verdict.js";

/** These change what to do with the headline, so they stand with it. */
const QUALIFYING: FindingCode[] = [
  "lost-updates",
  "optimizer-state-vanishes",
  "optimizer-not-judged",
  "loss-scale-unknown",
  "gradients-may-be-scaled",
  "no-loss-scale",
  "inf-not-kept",
  "constant-out-of-range",
  "mask-value",
];
const REFUSALS: Partial<Record<Obstacle, string>> = {
  "nothing-judged": "No format is recommended: nothing that was selected would be narrowed.",
  "non-finite": "No format is recommended while the input holds NaN.",
  "only-state": "No format is recommended: this is all optimizer state, which is best kept as stored.",
  "mostly-unread": "No format is recommended.",
};
export const TONES: Record<Verdict, Tone> = { exact: "good", fits: "good", degraded: "warning", overflow: "bad" };

function leavesOutVectors(cast: Cast, assessment: Assessment): boolean {
  return decidingFor(cast, assessment).length < assessment.deciding.length;
}

function nounFor(casts: Cast[], assessment: Assessment): string {
  return casts.every((cast) => leavesOutVectors(cast, assessment)) ? "matrix" : tensorNoun(assessment);
}

/** Whether a statement about the deciding tensors would be untrue of the constants that were left out of it. */
function changesConstants({ id }: Cast, { constants, deciding }: Assessment): boolean {
  return !constants.has(deciding[0]) && [...constants.keys()].some(({ casts }) => casts[id].verdict !== "exact");
}

function whyNot({ cast, worstError, worst, lossScaled }: CastScore, assessment: Assessment): string {
  const deciding = decidingFor(cast, assessment);
  // Where the loss scale would mend the gradients, the trouble is elsewhere.
  const blamed = lossScaled
    ? deciding.filter((tensor) => !followsLossScale(tensor, assessment) || tensor.estimated)
    : deciding;
  const { verdict, statement } = verdictOf(cast, blamed, assessment);
  if (!fits(verdict)) return `${statement}.`;
  const masks = deciding.filter((tensor) => turnsInfToNan(cast, tensor));
  if (masks.length > 0) return `${castLabel(cast.id)} would turn the Inf in ${foldedList(masks)} into NaN.`;
  return `${castLabel(cast.id)} fits, but its L2 error of ${figure(worstError)} in ${quoted(worst?.name ?? "")} is over the ${percent(assessment.budget)} budget.`;
}

function recommendation(best: CastScore, assessment: Assessment): string {
  const { scale, roles, tensors, skipped } = assessment;
  const label = castLabel(best.cast.id);
  if (!best.lossScaled) {
    let which = roles.has("optimizer-state") ? " outside the optimizer" : "";
    if (changesConstants(best.cast, assessment)) which += " but the constants";
    if (unreadAmong(skipped).length > 0) which += " that was read";
    const why =
      best.worstError === 0
        ? `no ${leavesOutVectors(best.cast, assessment) ? "matrix" : valueNoun(tensors)}${which} changes`
        : `every ${nounFor([best.cast], assessment)}${which} fits, with an L2 error of at most ${figure(best.worstError)}`;
    return `Use ${label}${scale === 1 ? "" : ` at this scale of ${scaleText(scale)}`}: ${why}.`;
  }
  let clause = `a loss scale of 2^${best.log2LossScale}`;
  if (assessment.scalerScale) clause = "loss scaling";
  else if (assessment.stepWindows.length > 1) clause = "a dynamic loss scale";
  else if (assessment.keepsScale) clause = `this loss scale of ${scaleText(scale)}`;
  else if (best.log2LossScale === 0) return `Use ${label} with no loss scale.`;
  const next = assessment.ranked.find(({ cast }) => cast.name !== best.cast.name);
  if (!next) return `Use ${label} with ${clause}.`;
  const ratio = unitRoundoff(next.cast) / unitRoundoff(best.cast);
  const cost = ratio > 1 ? `${ratio}x the rounding error` : `${digits(next.bitsPerValue, 3)} bits a value`;
  return `Use ${label} with ${clause}, or ${castLabel(next.cast.id)} ${scale === 1 ? "unscaled " : ""}at ${cost}.`;
}

function refusal(assessment: Assessment): string {
  const { obstacle, casts, budget } = assessment;
  const refused = obstacle && REFUSALS[obstacle];
  return (
    refused ??
    `No selected format holds every ${nounFor(casts, assessment)} within the ${percent(budget)} error budget (--budget).`
  );
}

/** With one cast, the question is how that one does. The choice is added only where that does not already tell it. */
function aboutOneCast(assessment: Assessment): Answer {
  const [cast] = assessment.casts;
  const best = assessment.ranked.at(0);
  const deciding = decidingFor(cast, assessment);
  const { verdict, statement } = verdictOf(cast, deciding, assessment);
  const leftOut: string[] = [];
  if (assessment.roles.has("optimizer-state") && deciding[0].role !== "optimizer-state")
    leftOut.push("the optimizer's state");
  if (changesConstants(cast, assessment)) leftOut.push("the constants");
  if (leavesOutVectors(cast, assessment)) leftOut.push("the vectors");
  const losesMask = fits(verdict) && !cast.scaling && deciding.some((tensor) => turnsInfToNan(cast, tensor));
  const addsNews = best ? (best.lossScaled && !assessment.keepsScale) || !fits(verdict) : fits(verdict);
  const choice = best ? recommendation(best, assessment) : refusal(assessment);
  const details = addsNews ? [losesMask ? whyNot(assessment.scores[0], assessment) : choice] : [];
  const apart = leftOut.length > 0 ? ` That leaves out ${listed(leftOut)}.` : "";
  const headline = `${statement}${headroomClause(cast, deciding, assessment)}.${apart}`;
  return { tone: losesMask ? "warning" : TONES[verdict], headline, details };
}

function aboutTheChoice(assessment: Assessment): Answer {
  const { scores, ranked, obstacle, deciding, scale } = assessment;
  const best = ranked.at(0);
  const nearest = scores
    .filter(({ bitsPerValue, qualifies }) => !qualifies && bitsPerValue <= (best?.bitsPerValue ?? Infinity))
    .sort((left, right) => right.bitsPerValue - left.bitsPerValue || left.worstError - right.worstError);
  const details = nearest.slice(0, obstacle === "only-state" ? 0 : 2).map((score) => whyNot(score, assessment));
  if (!best) return { tone: "bad", headline: refusal(assessment), details };
  // Someone who tries a scale wants to know about that one too.
  if (best.lossScaled && scale !== 1) details.unshift(`${verdictOf(best.cast, deciding, assessment).statement}.`);
  return { tone: "good", headline: recommendation(best, assessment), details };
}

/** A model that has its format already: which that is, and what its weights can be decoded to. */
function aboutAQuantisedModel(assessment: Assessment): Answer {
  const { casts, storedAs, ranked } = assessment;
  const verdicts = casts.map((cast) => ({ cast, ...verdictOf(cast, decidingFor(cast, assessment), assessment) }));
  // A scaled cast moves its range to the values, so only its error says anything.
  const ranges = [true, false].flatMap((isWithin) => {
    const alike = verdicts.filter(({ cast, verdict }) => !cast.scaling && fits(verdict) === isWithin);
    const labels = alike.map(({ cast }) => castLabel(cast.id));
    return labels.length > 0 ? `${isWithin ? "in" : "out of"} range for ${listed(labels, 4)}` : [];
  });
  const sentences = [`Already quantised: stored as ${printable(listed(storedAs, 4))}.`];
  if (ranges.length > 0) sentences.push(`Its decoded weights are ${ranges.join(", but ")}.`);
  if (ranked.length > 0 && !ranked[0].cast.scaling) sentences.push(`Run it in ${castLabel(ranked[0].cast.id)}.`);
  const others = verdicts.filter(({ cast, verdict }) => cast.scaling || !fits(verdict));
  return {
    tone: verdicts.every(({ verdict }) => fits(verdict)) ? "good" : "warning",
    headline: sentences.join(" "),
    details: others.slice(0, 2).map(({ statement }) => `${statement}.`),
  };
}

/** One that the run itself has, or that rules out the only formats in range, is the answer. */
function leadingFault({ updateFaults, scores, ranked, obstacle }: Assessment): UpdateLoss | undefined {
  if (obstacle || !scores.some(({ qualifies }) => qualifies)) return undefined;
  return updateFaults.find(isInOwnType) ?? (ranked.length === 0 ? updateFaults[0] : undefined);
}

/** A recording shows ranges, and a program whose results are all in range can still be wrong. So it never says "Use". */
function aboutARun(assessment: Assessment): Answer {
  const { scores, casts, deciding, updateFaults, stepWindows } = assessment;
  const inRange = scores.filter(({ qualifies }) => qualifies);
  if (inRange.length === 0) return casts.length === 1 ? aboutOneCast(assessment) : aboutTheChoice(assessment);
  const labels = inRange.map(({ cast, lossScaled, log2LossScale }) => {
    if (!lossScaled) return castLabel(cast.id);
    if (stepWindows.length > 1) return `${castLabel(cast.id)} (with a dynamic loss scale)`;
    if (assessment.keepsScale) return `${castLabel(cast.id)} (at this loss scale)`;
    return `${castLabel(cast.id)} (${log2LossScale === 0 ? "unscaled" : `at a loss scale of 2^${log2LossScale}`})`;
  });
  const spoilt = [...new Set(updateFaults.map(({ cast }) => castLabel(cast.id)))];
  let clause = casts.length === 1 ? headroomClause(casts[0], deciding, assessment, "with") : "";
  const others = scores.filter(({ qualifies }) => !qualifies);
  if (others.length > 0)
    clause = `, but not for ${listed(
      others.map(({ cast }) => castLabel(cast.id)),
      4,
    )}`;
  else if (spoilt.length > 0) clause = `, but the optimizer's step fails in ${listed(spoilt)}`;
  // Someone who tries a scale wants to know about that one too.
  const atGivenScale = inRange.filter(({ lossScaled }) => lossScaled && assessment.scale !== 1);
  const details = [
    ...atGivenScale.map(({ cast }) => `${verdictOf(cast, deciding, assessment).statement}.`),
    ...others.map((score) => whyNot(score, assessment)),
  ];
  const range = `Every result is in range for ${listed(labels, 4)}`;
  const fault = leadingFault(assessment);
  if (fault)
    return {
      tone: "bad",
      headline: faultText(fault),
      details: [KEEP_MASTER_WEIGHTS, `${range}.`, ...details.slice(0, 2)],
    };
  return { tone: spoilt.length > 0 ? "warning" : "good", headline: `${range}${clause}.`, details: details.slice(0, 2) };
}

function aboutABrokenRun({ recordings = [], updateFaults }: Assessment): Answer {
  if (!recordings.some(({ products }) => products === "float16"))
    return { tone: "bad", headline: "No format is recommended: the run itself gave NaN or Inf.", details: [] };
  return {
    tone: "bad",
    headline: "FP16 broke in this run.",
    details: updateFaults.some(({ harm }) => harm === "nonFinite")
      ? []
      : ["Record it in BF16 to see how large the values really get."],
  };
}

function leadOf(assessment: Assessment): Answer {
  const { obstacle, storedAs, casts } = assessment;
  if (obstacle === "broken-run") return aboutABrokenRun(assessment);
  if (assessment.recordings?.length && !obstacle) return aboutARun(assessment);
  if (storedAs.length > 0 && obstacle !== "non-finite") return aboutAQuantisedModel(assessment);
  return casts.length === 1 && obstacle !== "nothing-judged" ? aboutOneCast(assessment) : aboutTheChoice(assessment);
}

/** No verdict may seem to speak for what was not read. */
function withUnread(lead: Answer, { sorted, skipped, isMostlyUnread, casts, storedAs, runs }: Assessment): Answer {
  const unread = unreadAmong(skipped);
  if (unread.length === 0) return lead;
  const share = unreadShare(sorted, skipped);
  const least = unread.some(({ bytes }) => bytes === undefined) ? "at least " : "";
  const amount = share === 0 ? "some data, of unknown size, was" : `${least}${percent(share)} of the bytes were`;
  const isTheCause = isMostlyUnread && casts.length > 1 && storedAs.length === 0;
  const reasons = listed([...new Set(unread.map(({ reason }) => printable(clipped(reason))))], 2);
  const lack = runs?.some(isIncomplete) ? "the recording is partial" : `${amount} not read`;
  return {
    tone: lead.tone === "good" ? "warning" : lead.tone,
    headline: `${isTheCause ? "No format is recommended, since" : `${lead.headline} But`} ${lack}.`,
    details: [`Not read: ${foldedList(unread, 2)} (${reasons}).`, ...lead.details],
  };
}

/** The findings that would only repeat the answer, or that cannot matter to it. */
function needless(assessment: Assessment): Set<string> {
  const { storedAs, scores, outOfRange, masks, changedConstants } = assessment;
  const codes: FindingCode[] = [];
  const named = new Set(outOfRange.tensors);
  if (storedAs.length > 0) codes.push("already-narrow");
  if (masks.every((mask) => named.has(mask))) codes.push("mask-value");
  if ([...changedConstants.keys()].every((tensor) => named.has(tensor))) codes.push("keep-constant-wide");
  if (scores.every(({ qualifies }) => qualifies)) codes.push("recorded-in-fp32");
  const fault = leadingFault(assessment);
  if (fault) codes.push(fault.harm === "lost" ? "lost-updates" : "optimizer-state-vanishes");
  return new Set([...codes, ...Object.keys(GAP_NAMES)]);
}

export function answerOf({ report, assessment }: Assessed): Answer {
  const { ranked, nonFinite, hasGradients, outOfRange, usableWindow, roles } = assessment;
  const best = ranked.at(0);
  const leftOut = needless(assessment);
  // With every step skipped, that is all there is to say of the gradients.
  const qualifying = new Set<string>(hasGradients ? QUALIFYING : [...QUALIFYING, "scaler-skipped-step"]);
  const alarms: string[] = [];
  const cautions: string[] = [];
  const findings: Finding[] = [];
  for (const finding of report.advice.findings.filter(({ code }) => !leftOut.has(code))) {
    if (finding.severity === "error") alarms.push(finding.message);
    else if (qualifying.has(finding.code)) cautions.push(finding.message);
    else findings.push(finding);
  }
  if (best && !best.cast.scaling && !keepsInf(best.cast) && nonFinite.some(({ inf }) => inf > 0))
    cautions.push(`${castLabel(best.cast.id)} does not keep Inf, so leave a mask out of it.`);
  if (usableWindow && !roles.has("activation-gradients"))
    cautions.push("If these are weight gradients, activation gradients may overflow sooner.");

  const lead = leadOf(assessment);
  const isQualified = alarms.length > 0 || outOfRange.tensors.length > 0 || report.gate?.passed === false;
  const tone = lead.tone === "good" && isQualified ? "warning" : lead.tone;
  const details = [...cautions, ...lead.details, ...windowSentences(report, assessment)];
  if (best && report.recordings) details.push('Range is not accuracy: "precision-scan trial" measures the outputs.');
  return {
    ...withUnread({ tone, headline: lead.headline, details }, assessment),
    alarm: alarms.join(" ") || undefined,
    paste: best?.lossScaled ? scalerLine(assessment) : undefined,
    findings,
  };
}
