/** The few sentences that every kind of report opens with. They are plain text, with names made printable. */

import { fits, type Verdict } from "../../measure/figures.js";
import { castLabel, unitRoundoff } from "../../numerics/casts.js";
import { keepsInf } from "../../numerics/rounder.js";
import { isSpoilt, onlyOptimizerState, ranked, type Standing, standings } from "../../report/advice/choice.js";
import { scaleBesideGradients } from "../../report/advice/training-findings.js";
import { foldedList } from "../../report/advice/wording.js";
import { floatingBytes, storedBits, unreadAmong } from "../../report/coverage.js";
import type { Finding, Report, Tensor } from "../../report/schema.js";
import { followsLossScale, type Situation, situationOfReport, stepWindows } from "../../report/situation.js";
import { byFrequency, sumOf } from "../../support/collections.js";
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
} from "../../support/text.js";
import { scalerLine, windowSentences } from "./scale-advice.js";
import { headroomClause, tensorNoun, valueNoun, verdictOf } from "./verdict.js";

export interface Answer {
  /** What is already wrong with the input, such as NaN. It comes before everything else. */
  alarm?: string;
  tone: "good" | "warning" | "bad";
  headline: string;
  details: string[];
  /** A line of PyTorch. */
  paste?: string;
  /** The findings that the lines above do not already give. */
  notes: Finding[];
}

type Lead = Pick<Answer, "tone" | "headline" | "details">;

/** These qualify the headline, so they stand with it. */
const IN_THE_ANSWER = [
  "gradients-may-be-scaled",
  "no-loss-scale",
  "inf-not-kept",
  "mask-value",
  "recorded-in-fp32",
  "weight-gradients-not-examined",
  "activation-gradients-not-examined",
  "activations-not-examined",
];
const ALARMS = ["non-finite-input", "second-moment-already-zero"];
const TONES: Record<Verdict, Answer["tone"]> = { exact: "good", fits: "good", degraded: "warning", overflow: "bad" };

function whyNot({ cast, worstError, worst, lossScaled }: Standing, deciding: Tensor[], situation: Situation): string {
  // Where the loss scale would mend the gradients, the trouble is elsewhere.
  const blamed = lossScaled
    ? deciding.filter((tensor) => !followsLossScale(tensor, situation) || tensor.estimated)
    : deciding;
  const { verdict, statement } = verdictOf(cast, blamed, situation);
  if (!fits(verdict)) return `${statement}.`;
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
    if (unreadAmong(skipped).length > 0) which += " that was read";
    const why =
      best.worstError === 0
        ? `no ${valueNoun(tensors)}${which} changes`
        : `every ${tensorNoun(situation)}${which} fits, with an L2 error of at most ${figure(best.worstError)}`;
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
  return `No selected format holds every ${tensorNoun(situation)} within the ${percent(situation.budget)} error budget (--budget).`;
}

/** With one cast, the question is how that one does. The choice is added only where that does not already tell it. */
function aboutOneCast(best: Standing | undefined, situation: Situation): Lead {
  const [cast] = situation.casts;
  const { deciding } = situation;
  const { verdict, statement } = verdictOf(cast, deciding, situation);
  const apart = deciding.length < situation.tensors.length ? " That leaves out the optimizer's state." : "";
  const addsNews = best ? best.lossScaled || !fits(verdict) : fits(verdict);
  return {
    tone: TONES[verdict],
    headline: `${statement}${headroomClause(cast, deciding, situation)}.${apart}`,
    details: addsNews ? [best ? recommendation(best, [], situation) : refusal(situation)] : [],
  };
}

function aboutTheChoice(all: Standing[], [best, ...others]: Standing[], situation: Situation): Lead {
  const { deciding } = situation;
  const nearest = all
    .filter(({ cast, qualifies }) => !qualifies && cast.bitsPerValue <= (best?.cast.bitsPerValue ?? Infinity))
    .sort((left, right) => right.cast.bitsPerValue - left.cast.bitsPerValue || left.worstError - right.worstError);
  const details = onlyOptimizerState(situation)
    ? []
    : nearest.slice(0, 2).map((standing) => whyNot(standing, deciding, situation));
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

function unreadSentence({ sorted, skipped }: Situation): string | undefined {
  const unread = unreadAmong(skipped);
  if (unread.length === 0) return undefined;
  const bytes = sumOf(unread, ({ bytes = 0 }) => bytes);
  const reasons = listed([...new Set(unread.map(({ reason }) => printable(clipped(reason))))], 2);
  const what = `${foldedList(unread, 2)} (${reasons})`;
  if (bytes === 0) return `But some data, of unknown size, was not read: ${what}.`;
  const least = unread.some((entry) => entry.bytes === undefined) ? "at least " : "";
  return `But ${least}${percent(bytes / floatingBytes(sorted, skipped))} of the bytes were not read: ${what}.`;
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
  else if (situation.casts.length === 1 && situation.tensors.length > 0) lead = aboutOneCast(best, situation);
  else lead = aboutTheChoice(all, order, situation);
  const { details } = lead;
  if (best && !best.cast.scaling && situation.tensors.some(({ inf }) => inf > 0) && !keepsInf(best.cast))
    details.push(`${castLabel(best.cast.id)} does not keep Inf, so leave a mask out of it.`);
  if (!situation.isBrokenRun) details.push(...windowSentences(report, situation));

  // With every step skipped, that is all there is to say of the gradients.
  const inTheAnswer = situation.hasGradients ? IN_THE_ANSWER : [...IN_THE_ANSWER, "scaler-skipped-step"];
  const alarm = messagesOf(ALARMS).join(" ") || undefined;
  const unread = unreadSentence(situation);
  const isQualified = alarm !== undefined || unread !== undefined || report.gate?.passed === false;
  return {
    alarm,
    tone: lead.tone === "good" && isQualified ? "warning" : lead.tone,
    headline: unread ? `${lead.headline} ${unread}` : lead.headline,
    details: [...details, ...recordingSentence(situation), ...messagesOf(inTheAnswer)],
    paste: best?.lossScaled ? scalerLine(situation) : undefined,
    notes: findings.filter(({ code }) => !ALARMS.includes(code) && !inTheAnswer.includes(code)),
  };
}

/** Only weights are stored one format to a tensor. At 8 bits or fewer, their error says little of their harm. */
export function planSentence({ tensors, casts, advice }: Report): string | undefined {
  const isWeight = ({ role, estimated }: Tensor): boolean => role === "weights" && !estimated;
  if (!tensors.some(isWeight)) return undefined;
  if (casts.some(({ bitsPerValue }) => bitsPerValue < 9))
    return 'At 8 bits or fewer, L2 error does not tell which tensors can bear it. "precision-scan plan" does.';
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
