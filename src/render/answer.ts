/** The few sentences that every kind of report opens with. They are plain text, with names made printable. */

import { fits } from "../measure/figures.js";
import { castLabel, unitRoundoff } from "../numerics/casts.js";
import { FP32 } from "../numerics/formats.js";
import { keepsInf } from "../numerics/rounder.js";
import { planBytes } from "../report/advice/advice.js";
import { onlyOptimizerState, ranked, type Standing, standings } from "../report/advice/choice.js";
import { NARROWEST_USABLE_WINDOW } from "../report/advice/loss-scale.js";
import type { Finding, Report, Tensor } from "../report/schema.js";
import { type Situation, situationOfReport } from "../report/situation.js";
import { byFrequency } from "../support/collections.js";
import { byteSize, figure, grouped, listed, percent, quoted, scaleText } from "../support/text.js";
import { headroomClause, valueNoun, verdictOf } from "./verdict.js";

export interface Answer {
  /** NaN or Inf in the input. It comes before everything else. */
  alarm?: string;
  tone: "good" | "warning" | "bad";
  headline: string;
  details: string[];
  /** A line of PyTorch. */
  paste?: string;
  /** The findings that the lines above do not already give. */
  notes: Finding[];
}

const IN_THE_ANSWER = ["no-loss-scale", "weight-gradients-not-examined", "activation-gradients-not-examined"];

function whyNot(
  { cast, worstError, worst }: Standing,
  tensors: readonly Tensor[],
  { scale, budget }: Situation,
): string {
  const { verdict, statement } = verdictOf(cast, tensors, scale);
  if (!fits(verdict)) return `${statement}.`;
  return `${castLabel(cast.id)} fits, but its L2 error of ${figure(worstError)} in ${quoted(worst?.name ?? "")} is over the ${percent(budget)} budget.`;
}

function recommendation(best: Standing, others: Standing[], { scale, roles, tensors }: Situation): string {
  const label = castLabel(best.cast.id);
  if (!best.lossScaled) {
    const apart = roles.has("optimizer-state") ? " outside the optimizer" : "";
    const why =
      best.worstError === 0
        ? `no ${valueNoun(tensors)}${apart} changes`
        : `every tensor${apart} fits, with an L2 error of at most ${figure(best.worstError)}`;
    return `Use ${label}${scale === 1 ? "" : ` at this scale of ${scaleText(scale)}`}: ${why}.`;
  }
  const use = `Use ${label} with ${best.log2LossScale === 0 ? "no loss scale" : `a loss scale of 2^${best.log2LossScale}`}`;
  const next = others.find(({ cast }) => cast.name !== best.cast.name);
  if (!next || best.log2LossScale === 0) return `${use}.`;
  const ratio = unitRoundoff(next.cast) / unitRoundoff(best.cast);
  const cost = ratio > 1 ? `${ratio}x the rounding error` : `${next.cast.bitsPerValue} bits a value`;
  return `${use}, or ${castLabel(next.cast.id)} ${scale === 1 ? "unscaled " : ""}at ${cost}.`;
}

function refusal(situation: Situation): string {
  if (situation.tensors.some(({ nan }) => nan > 0)) return "No format is recommended while the input holds NaN.";
  if (onlyOptimizerState(situation))
    return "No format is recommended: this is all optimizer state, which is best kept as stored.";
  return `No selected format holds every tensor within the ${percent(situation.budget)} error budget (--budget).`;
}

function windowSentence(
  { advice, total, tensors }: Report,
  { window, hasFp16, hasGradients, usableWindow, windowApplies }: Situation,
): string | false {
  if (!window || !hasFp16 || !advice.lossScale) return false;
  const { log2Min, log2Max, minSetBy, maxSetBy } = advice.lossScale;
  if (!hasGradients) {
    const hint = `If these are gradients, a loss scale from 2^${log2Min} to 2^${log2Max} makes FP16 fit: pass --role gradients.`;
    return windowApplies && !fits(total.casts[window.cast.id].verdict) && hint;
  }
  const setBy = (name: string): string => (tensors.length > 1 ? ` (set by ${quoted(name)})` : "");
  const ends = `FP16 needs a scale of at least 2^${log2Min}${setBy(minSetBy)} and overflows above 2^${log2Max}${setBy(maxSetBy)}.`;
  return usableWindow ? ends : `${ends} A window of under ${NARROWEST_USABLE_WINDOW} octaves is too narrow to rely on.`;
}

export function planSentence(report: Report): string | undefined {
  const { stored, planned } = planBytes(report);
  if (planned >= stored) return undefined;
  const parts = byFrequency(report.advice.plan.map(({ cast }) => cast)).map(
    ([id, count]) => `${grouped(count)} ${id ? `in ${castLabel(id)}` : "as stored"}`,
  );
  return `Plan by tensor: ${listed(parts, 5)}. It saves ${byteSize(stored - planned)} of ${byteSize(stored)} (${percent(1 - planned / stored)}).`;
}

export function answerOf(report: Report): Answer {
  const situation = situationOfReport(report);
  const { tensors, casts, negligible, scale } = situation;
  const { findings, recommended } = report.advice;
  const messagesOf = (codes: string[]): string[] =>
    findings.filter(({ code }) => codes.includes(code)).map(({ message }) => message);
  const all = standings(situation);
  const [best, ...others] = recommended ? ranked(all) : [];
  const counting = tensors.filter((tensor) => !negligible.has(tensor));
  const deciding = counting.filter(({ role }) => role !== "optimizer-state");

  let [tone, headline]: [Answer["tone"], string] = best
    ? ["good", recommendation(best, others, situation)]
    : ["bad", refusal(situation)];
  const details: (string | false)[] = [];
  if (casts.length === 1) {
    const { verdict, statement } = verdictOf(casts[0], counting, scale);
    const sentence = `${statement}${headroomClause(casts[0], counting, scale)}.`;
    // The choice is added only where the verdict does not already tell it.
    if (best ? best.lossScaled || !fits(verdict) : fits(verdict)) details.push(headline);
    tone = fits(verdict) ? "good" : verdict === "degraded" ? "warning" : "bad";
    headline = sentence;
  } else if (deciding.length > 0) {
    // Someone who tries a scale wants to know about that one too.
    if (best?.lossScaled && scale !== 1) details.push(`${verdictOf(best.cast, deciding, scale).statement}.`);
    const failed = all.filter(
      ({ cast, qualifies }) => !qualifies && cast.bitsPerValue <= (best?.cast.bitsPerValue ?? Infinity),
    );
    const nearest = failed.sort(
      (left, right) => right.cast.bitsPerValue - left.cast.bitsPerValue || left.worstError - right.worstError,
    );
    details.push(...nearest.slice(0, 2).map((standing) => whyNot(standing, deciding, situation)));
  }
  if (best && !fits(report.total.casts[best.cast.id].verdict)) {
    const apart = [
      deciding.length < counting.length && "the optimizer state",
      negligible.size > 0 && "the noise in some bias gradients",
    ];
    if (apart.some(Boolean))
      details.push(`The table includes ${apart.filter(Boolean).join(" and ")}, which this choice leaves out.`);
  }
  if (best && report.total.inf > 0 && !keepsInf(best.cast))
    details.push(`${castLabel(best.cast.id)} does not keep Inf, so leave a mask out of it.`);
  details.push(windowSentence(report, situation), ...messagesOf(IN_THE_ANSWER));
  return {
    alarm: messagesOf(["non-finite-input"])[0],
    tone,
    headline,
    details: details.filter((detail) => detail !== false),
    // GradScaler keeps its scale in float32.
    paste:
      best?.lossScaled && Math.abs(best.log2LossScale) < FP32.maxExponent
        ? `scaler = torch.amp.GradScaler(init_scale=2**${best.log2LossScale})`
        : undefined,
    notes: findings.filter(({ code }) => code !== "non-finite-input" && !IN_THE_ANSWER.includes(code)),
  };
}
