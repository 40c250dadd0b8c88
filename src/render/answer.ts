/** The few sentences that every kind of report opens with. They are plain text, with names made printable. */
import { greatest } from "../collections.js";
import { fits, isWorse, type Verdict } from "../measure/figures.js";
import { type Cast, castLabel, unitRoundoff } from "../numerics/casts.js";
import { headroom } from "../numerics/rounder.js";
import { planBytes } from "../report/advice.js";
import { onlyOptimizerState, ranked, type Standing, standings } from "../report/choice.js";
import { NARROWEST_USABLE_WINDOW } from "../report/loss-scale.js";
import type { Finding, Report, Tensor } from "../report/schema.js";
import { type Situation, situationOfReport } from "../report/situation.js";
import { byteSize, counted, figure, grouped, listed, percent, quoted, scaleText } from "../text.js";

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

function errorOf({ casts }: Tensor, { id }: Cast): number {
  return casts[id].error?.l2 ?? Infinity;
}

function among(some: readonly Tensor[], all: readonly Tensor[]): string {
  return all.length === 1 ? "" : ` in ${grouped(some.length)} of ${counted(all.length, "tensor")}`;
}

function headroomClause(cast: Cast, tensors: readonly Tensor[], scale: number): string {
  const peak = greatest(tensors, ({ maxAbs }) => maxAbs).maxAbs * scale;
  if (cast.scaling || peak === 0) return "";
  const octaves = peak < Infinity ? headroom(peak, cast) : -1;
  if (octaves < 0) return ", and no headroom: its largest values are clamped";
  return `, and ${octaves === 0 ? "under 1 octave" : counted(octaves, "octave")} of headroom below overflow`;
}

/** A cast's verdict as measured, in one sentence. */
function verdictOf(cast: Cast, tensors: readonly Tensor[], scale: number): { verdict: Verdict; sentence: string } {
  const label = `${castLabel(cast.id)}${scale === 1 ? "" : ` at a scale of ${scaleText(scale)}`}`;
  const worst = greatest(tensors, (tensor) => errorOf(tensor, cast));
  const verdict = tensors
    .map(({ casts }) => casts[cast.id].verdict)
    .reduce((left, right) => (isWorse(left, right) ? left : right));
  const alike = tensors.filter(({ casts }) => casts[cast.id].verdict === verdict);
  const [error, room] = [figure(errorOf(worst, cast)), headroomClause(cast, tensors, scale)];
  if (verdict === "exact")
    return { verdict, sentence: `${label} is exact: no value changes${room.replace(", and", ", with")}.` };
  if (verdict === "fits")
    return {
      verdict,
      sentence: `${label} fits, with an L2 error of ${tensors.length > 1 ? "at most " : ""}${error}${room}.`,
    };
  if (verdict === "degraded") {
    const worstError = `L2 error ${error}${tensors.length > 1 ? ` in ${quoted(worst.name)}` : ""}`;
    return {
      verdict,
      sentence: `${label} is degraded${among(alike, tensors)}: ${worstError}, where ${figure(unitRoundoff(cast))} would fit${room}.`,
    };
  }
  const largest = greatest(alike, ({ maxAbs }) => maxAbs);
  const reach = `${quoted(largest.name)} reaches ${figure(largest.maxAbs * scale)}`;
  return {
    verdict,
    sentence: `${label} overflows${among(alike, tensors)}: ${reach}, and its largest value is ${figure(cast.format.max)}.`,
  };
}

function whyNot(
  { cast, worstError, worst }: Standing,
  tensors: readonly Tensor[],
  { scale, budget }: Situation,
): string {
  const { verdict, sentence } = verdictOf(cast, tensors, scale);
  if (!fits(verdict)) return sentence.replace(/, and [^,]*headroom.*/, ".");
  return `${castLabel(cast.id)} fits, but its L2 error of ${figure(worstError)} in ${quoted(worst?.name ?? "")} is over the ${percent(budget)} budget.`;
}

function recommendation(best: Standing, others: Standing[], { scale, roles }: Situation): string {
  const label = castLabel(best.cast.id);
  if (!best.lossScaled) {
    const apart = roles.has("optimizer-state") ? " outside the optimizer" : "";
    const why =
      best.worstError === 0
        ? `no value${apart} changes`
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
  { window, hasFp16, hasGradients, usableWindow, roles }: Situation,
): string | false {
  if (!window || !hasFp16 || !advice.lossScale) return false;
  const { log2Min, log2Max, minSetBy, maxSetBy } = advice.lossScale;
  if (!hasGradients) {
    const hint = `If these are gradients, a loss scale from 2^${log2Min} to 2^${log2Max} makes FP16 fit: pass --role gradients.`;
    // Beside tensors of known role, the few unknown ones are buffers, and the window would not cover the rest.
    return roles.size === 1 && !fits(total.casts[window.cast.id].verdict) && hint;
  }
  const setBy = (name: string): string => (tensors.length > 1 ? ` (set by ${quoted(name)})` : "");
  const ends = `FP16 needs a scale of at least 2^${log2Min}${setBy(minSetBy)} and overflows above 2^${log2Max}${setBy(maxSetBy)}.`;
  return usableWindow ? ends : `${ends} A window of under ${NARROWEST_USABLE_WINDOW} octaves is too narrow to rely on.`;
}

export function planSentence(report: Report): string | undefined {
  const uses = new Map<string | null, number>();
  for (const { cast } of report.advice.plan) uses.set(cast, (uses.get(cast) ?? 0) + 1);
  const { stored, planned } = planBytes(report);
  if (planned >= stored) return undefined;
  const parts = [...uses]
    .sort(([, left], [, right]) => right - left)
    .map(([id, count]) => `${grouped(count)} ${id ? `in ${castLabel(id)}` : "as stored"}`);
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
    const { verdict, sentence } = verdictOf(casts[0], counting, scale);
    if (best ? best.lossScaled : fits(verdict)) details.push(headline);
    [tone, headline] = [fits(verdict) ? "good" : verdict === "degraded" ? "warning" : "bad", sentence];
  } else if (deciding.length > 0) {
    // Someone who tries a scale wants to know about that one too.
    if (best?.lossScaled && scale !== 1) details.push(verdictOf(best.cast, deciding, scale).sentence);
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
  details.push(windowSentence(report, situation), ...messagesOf(IN_THE_ANSWER));
  return {
    alarm: messagesOf(["non-finite-input"])[0],
    tone,
    headline,
    details: details.filter((detail) => detail !== false),
    paste: best?.lossScaled ? `scaler = torch.amp.GradScaler(init_scale=2**${best.log2LossScale})` : undefined,
    notes: findings.filter(({ code }) => code !== "non-finite-input" && !IN_THE_ANSWER.includes(code)),
  };
}
