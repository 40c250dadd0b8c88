/** The few sentences that every kind of report opens with. They are plain text, with names made printable. */

import { fits, type Verdict } from "../../../measure/stats.js";
import { type Cast, castLabel, unitRoundoff } from "../../../numerics/casts.js";
import { keepsInf } from "../../../numerics/rounder.js";
import {
  isMostlyUnread,
  isSpoilt,
  onlyOptimizerState,
  ranked,
  type Standing,
  spoilsInf,
  standings,
} from "../../../report/advice/choice.js";
import { changedConstants, constantsOutOfRange, masksAmong } from "../../../report/advice/constant-findings.js";
import { scaleBesideGradients } from "../../../report/advice/training-findings.js";
import { foldedList } from "../../../report/advice/wording.js";
import { storedBits, unreadAmong, unreadShare } from "../../../report/coverage.js";
import type { Finding, Report, Tensor } from "../../../report/schema.js";
import {
  decidingFor,
  followsLossScale,
  type Situation,
  situationOfReport,
  stepWindows,
} from "../../../report/situation.js";
import { byFrequency } from "../../../support/collections.js";
import {
  byteSize,
  clipped,
  figure,
  grouped,
  listed,
  percent,
  printable,
  quoted,
  scaleText,
} from "../../../support/text.js";
import { quantisedLead } from "./quantised.js";
import { scalerLine, windowSentences } from "./scale-advice.js";
import { headroomClause, type Lead, tensorNoun, valueNoun, verdictOf } from "./verdict.js";

export interface Answer extends Lead {
  /** What is already wrong with the input, such as NaN. It comes before everything else. */
  alarm?: string;
  /** A line of PyTorch. */
  paste?: string;
  /** The findings that the lines above do not already give. */
  notes: Finding[];
}

/** These qualify the headline, so they stand with it. */
const IN_THE_ANSWER = [
  "gradients-may-be-scaled",
  "no-loss-scale",
  "inf-not-kept",
  "constant-out-of-range",
  "mask-value",
  "recorded-in-fp32",
  "weight-gradients-not-examined",
  "activation-gradients-not-examined",
  "activations-not-examined",
];
const ALARMS = ["non-finite-input", "second-moment-already-zero"];
const TONES: Record<Verdict, Answer["tone"]> = { exact: "good", fits: "good", degraded: "warning", overflow: "bad" };

function leavesOutVectors(cast: Cast, situation: Situation): boolean {
  return decidingFor(cast, situation).length < situation.deciding.length;
}

function nounFor(casts: Cast[], situation: Situation): string {
  return casts.every((cast) => leavesOutVectors(cast, situation)) ? "matrix" : tensorNoun(situation);
}

/** Whether a statement about the deciding tensors would be untrue of the constants that were left out of it. */
function changesConstants({ id }: Cast, { constants, deciding }: Situation): boolean {
  return !constants.has(deciding[0]) && [...constants.keys()].some(({ casts }) => casts[id].verdict !== "exact");
}

function whyNot({ cast, worstError, worst, lossScaled }: Standing, situation: Situation): string {
  const deciding = decidingFor(cast, situation);
  // Where the loss scale would mend the gradients, the trouble is elsewhere.
  const blamed = lossScaled
    ? deciding.filter((tensor) => !followsLossScale(tensor, situation) || tensor.estimated)
    : deciding;
  const { verdict, statement } = verdictOf(cast, blamed, situation);
  if (!fits(verdict)) return `${statement}.`;
  const masks = deciding.filter((tensor) => spoilsInf(cast, tensor));
  if (masks.length > 0) return `${castLabel(cast.id)} would turn the Inf in ${foldedList(masks)} into NaN.`;
  return `${castLabel(cast.id)} fits, but its L2 error of ${figure(worstError)} in ${quoted(worst?.name ?? "")} is over the ${percent(situation.budget)} budget.`;
}

function scaleClause({ log2LossScale }: Standing, situation: Situation): string {
  if (scaleBesideGradients(situation)) return "loss scaling";
  if (stepWindows(situation).length > 1) return "a dynamic loss scale";
  return log2LossScale === 0 ? "no loss scale" : `a loss scale of 2^${log2LossScale}`;
}

function recommendation(best: Standing, others: Standing[], situation: Situation): string {
  const { scale, roles, tensors, skipped } = situation;
  const label = castLabel(best.cast.id);
  if (!best.lossScaled) {
    let which = roles.has("optimizer-state") ? " outside the optimizer" : "";
    if (changesConstants(best.cast, situation)) which += " but the constants";
    if (unreadAmong(skipped).length > 0) which += " that was read";
    const why =
      best.worstError === 0
        ? `no ${leavesOutVectors(best.cast, situation) ? "matrix" : valueNoun(tensors)}${which} changes`
        : `every ${nounFor([best.cast], situation)}${which} fits, with an L2 error of at most ${figure(best.worstError)}`;
    return `Use ${label}${scale === 1 ? "" : ` at this scale of ${scaleText(scale)}`}: ${why}.`;
  }
  const clause = scaleClause(best, situation);
  const next = others.find(({ cast }) => cast.name !== best.cast.name);
  if (!next || clause === "no loss scale") return `Use ${label} with ${clause}.`;
  const ratio = unitRoundoff(next.cast) / unitRoundoff(best.cast);
  const cost = ratio > 1 ? `${ratio}x the rounding error` : `${next.cast.bitsPerValue} bits a value`;
  return `Use ${label} with ${clause}, or ${castLabel(next.cast.id)} ${scale === 1 ? "unscaled " : ""}at ${cost}.`;
}

function refusal(situation: Situation): string {
  if (situation.tensors.length === 0) return "No format is recommended: nothing that was selected would be narrowed.";
  if (situation.tensors.some(isSpoilt)) return "No format is recommended while the input holds NaN.";
  if (onlyOptimizerState(situation))
    return "No format is recommended: this is all optimizer state, which is best kept as stored.";
  if (isMostlyUnread(situation)) return "No format is recommended.";
  return `No selected format holds every ${nounFor(situation.casts, situation)} within the ${percent(situation.budget)} error budget (--budget).`;
}

/** With one cast, the question is how that one does. The choice is added only where that does not already tell it. */
function aboutOneCast(best: Standing | undefined, situation: Situation): Lead {
  const [cast] = situation.casts;
  const deciding = decidingFor(cast, situation);
  const { verdict, statement } = verdictOf(cast, deciding, situation);
  const leftOut: string[] = [];
  if (situation.roles.has("optimizer-state") && deciding[0].role !== "optimizer-state")
    leftOut.push("the optimizer's state");
  if (changesConstants(cast, situation)) leftOut.push("the constants");
  if (leavesOutVectors(cast, situation)) leftOut.push("the vectors");
  const apart = leftOut.length > 0 ? ` That leaves out ${listed(leftOut)}.` : "";
  const spoilsMask = fits(verdict) && !cast.scaling && deciding.some((tensor) => spoilsInf(cast, tensor));
  const addsNews = best ? best.lossScaled || !fits(verdict) : fits(verdict);
  const choice = best ? recommendation(best, [], situation) : refusal(situation);
  const details = addsNews ? [spoilsMask ? whyNot(standings(situation)[0], situation) : choice] : [];
  return {
    tone: spoilsMask ? "warning" : TONES[verdict],
    headline: `${statement}${headroomClause(cast, deciding, situation)}.${apart}`,
    details,
  };
}

function aboutTheChoice(all: Standing[], [best, ...others]: Standing[], situation: Situation): Lead {
  const { deciding } = situation;
  const nearest = all
    .filter(({ cast, qualifies }) => !qualifies && cast.bitsPerValue <= (best?.cast.bitsPerValue ?? Infinity))
    .sort((left, right) => right.cast.bitsPerValue - left.cast.bitsPerValue || left.worstError - right.worstError);
  const details = onlyOptimizerState(situation)
    ? []
    : nearest.slice(0, 2).map((standing) => whyNot(standing, situation));
  if (!best) return { tone: "bad", headline: refusal(situation), details };
  // Someone who tries a scale wants to know about that one too.
  if (best.lossScaled && situation.scale !== 1)
    details.unshift(`${verdictOf(best.cast, deciding, situation).statement}.`);
  return { tone: "good", headline: recommendation(best, others, situation), details };
}

function aboutABrokenRun({ recordings = [] }: Situation): Lead {
  if (!recordings.some(({ products }) => products === "float16"))
    return { tone: "bad", headline: "No format is recommended: the run itself gave NaN or Inf.", details: [] };
  return {
    tone: "bad",
    headline: "FP16 broke in this run.",
    details: ["Record it in BF16 to see how large the values really get."],
  };
}

function unreadClause({ sorted, skipped }: Situation): string | undefined {
  const unread = unreadAmong(skipped);
  if (unread.length === 0) return undefined;
  const share = unreadShare(sorted, skipped);
  const reasons = listed([...new Set(unread.map(({ reason }) => printable(clipped(reason))))], 2);
  const what = `${foldedList(unread, 2)} (${reasons})`;
  if (share === 0) return `some data, of unknown size, was not read: ${what}.`;
  const least = unread.some((entry) => entry.bytes === undefined) ? "at least " : "";
  return `${least}${percent(share)} of the bytes were not read: ${what}.`;
}

function withUnread(headline: string, unread: string, situation: Situation): string {
  const isTheCause = isMostlyUnread(situation) && situation.casts.length > 1 && situation.storedAs.length === 0;
  return isTheCause ? `No format is recommended, since ${unread}` : `${headline} But ${unread}`;
}

function recordingSentence({ recordings, sorted, tensors }: Situation): string[] {
  if (!recordings?.length) return [];
  const wide = sorted.filter(({ keptWide }) => keptWide).length;
  const counts =
    wide > 0
      ? `${grouped(tensors.length)} results in 16 bits were judged, and ${grouped(wide)} that the run keeps in float32 were not`
      : `${grouped(tensors.length)} results were judged`;
  return [`${counts}. The insides of fused and custom kernels were not seen.`];
}

/** The codes of findings that would only repeat the answer. */
function toldAlready(situation: Situation): string[] {
  const told = situation.storedAs.length > 0 ? ["already-narrow"] : [];
  const named = new Set(constantsOutOfRange(situation).tensors);
  if (masksAmong(situation).every((mask) => named.has(mask))) told.push("mask-value");
  if (changedConstants(situation).every(([tensor]) => named.has(tensor))) told.push("keep-constant-wide");
  return told;
}

export function answerOf(report: Report): Answer {
  const situation = situationOfReport(report);
  const { findings, recommended } = report.advice;
  const messagesOf = (codes: string[]): string[] =>
    findings.filter(({ code }) => codes.includes(code)).map(({ message }) => message);
  const all = standings(situation);
  const order = recommended ? ranked(all) : [];
  const best = order.at(0);

  let lead: Lead;
  if (situation.isBrokenRun) lead = aboutABrokenRun(situation);
  else if (situation.storedAs.length > 0 && !situation.tensors.some(isSpoilt)) lead = quantisedLead(best, situation);
  else if (situation.casts.length === 1 && situation.tensors.length > 0) lead = aboutOneCast(best, situation);
  else lead = aboutTheChoice(all, order, situation);
  const { details } = lead;
  if (best && !best.cast.scaling && situation.tensors.some(({ inf }) => inf > 0) && !keepsInf(best.cast))
    details.push(`${castLabel(best.cast.id)} does not keep Inf, so leave a mask out of it.`);
  if (!situation.isBrokenRun) details.push(...windowSentences(report, situation));

  // With every step skipped, that is all there is to say of the gradients.
  const inTheAnswer = situation.hasGradients ? IN_THE_ANSWER : [...IN_THE_ANSWER, "scaler-skipped-step"];
  const told = toldAlready(situation);
  const alarm = messagesOf(ALARMS).join(" ") || undefined;
  const unread = unreadClause(situation);
  const losesConstants = findings.some(({ code }) => code === "constant-out-of-range");
  const isQualified = alarm !== undefined || unread !== undefined || losesConstants || report.gate?.passed === false;
  return {
    alarm,
    tone: lead.tone === "good" && isQualified ? "warning" : lead.tone,
    headline: unread ? withUnread(lead.headline, unread, situation) : lead.headline,
    details: [
      ...details,
      ...recordingSentence(situation),
      ...messagesOf(inTheAnswer.filter((code) => !told.includes(code))),
    ],
    paste: best?.lossScaled ? scalerLine(situation) : undefined,
    notes: findings.filter(({ code }) => ![...ALARMS, ...inTheAnswer, ...told].includes(code)),
  };
}

/** Only weights are stored one format to a tensor. At 8 bits or fewer, their error says little of their harm. */
export function planSentence(report: Report): string | undefined {
  const { tensors, casts, advice } = report;
  const isWeight = ({ role, estimated }: Tensor): boolean => role === "weights" && !estimated;
  if (!tensors.some(isWeight) || advice.storedAs || isMostlyUnread(situationOfReport(report))) return undefined;
  if (casts.some(({ bitsPerValue }) => bitsPerValue < 9))
    return 'At 8 bits or fewer, L2 error does not tell which tensors can bear it. "precision-scan plan" does, if you give it their --gradients.';
  if (tensors.some(({ nan }) => nan > 0)) return undefined;
  const bits = new Map(casts.map(({ id, bitsPerValue }) => [id, bitsPerValue]));
  const chosen: (string | null)[] = [];
  let stored = 0;
  let planned = 0;
  advice.plan.forEach(({ cast }, index) => {
    const tensor = tensors[index];
    if (!isWeight(tensor)) return;
    chosen.push(cast);
    stored += (tensor.count * storedBits(tensor)) / 8;
    planned += (tensor.count * (bits.get(cast ?? "") ?? storedBits(tensor))) / 8;
  });
  if (planned >= stored) return undefined;
  const parts = byFrequency(chosen).map(
    ([id, count]) => `${grouped(count)} ${id ? `in ${castLabel(id)}` : "as stored"}`,
  );
  return `Plan by tensor: ${listed(parts, 5)}. It saves ${byteSize(stored - planned)} of ${byteSize(stored)} (${percent(1 - planned / stored)}).`;
}
