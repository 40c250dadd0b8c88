/** What is said of lost updates. */

import { castLabel } from "../../numerics/casts.js";
import { labeller, skippedSentence, titleOf } from "../../output/report/wording/summary.js";
import { type Answer, gateOf, type Listing, type View } from "../../output/view.js";
import { unreadAmong } from "../../report/coverage.js";
import { MOST_LOST_SHARE } from "../../report/optimizer-step.js";
import { sumOf } from "../../support/collections.js";
import { type Folded, foldByName } from "../../support/fold-names.js";
import { countAndShare, counted, figure, grouped, listed, percent } from "../../support/text.js";
import { shareOf } from "./gate.js";
import type { Doubt, LostUpdates, UpdatesResult } from "./result.js";

/** The difference is known to be no step. What is lost of it would be read as the answer, and so is not shown. */
const NO_STEP = new Set<Doubt["code"] | undefined>(["already-narrow", "steps-apart"]);
const WITH_STATE = "Pass a checkpoint with its Adam state, or FP32 weights from two consecutive steps.";
const HINTS: Record<Doubt["code"], string> = {
  "already-narrow": `${WITH_STATE} Frozen weights can be left out with --exclude.`,
  "steps-apart": `One step is far smaller than their difference, and is lost far more often. ${WITH_STATE}`,
  "distance-unknown":
    "If it is one step or one LoRA merge, pass --one-update. Otherwise pass a checkpoint with its Adam state.",
  "no-update": WITH_STATE,
  "left-out": "Give the optimizer model.named_parameters(), which saves the names.",
};

function doubtAnswer({ total }: UpdatesResult, { code, reason, stateFault }: Doubt): Answer {
  const unmoved = NO_STEP.has(code) ? ` ${percent(total.unmoved / total.count)} of the weights did not move.` : "";
  const hint = stateFault
    ? `Adam's state gives no step: ${stateFault} Pass that checkpoint alone to see what it needs.`
    : HINTS[code];
  return { tone: "warning", headline: `Cannot tell how many updates are lost: ${reason}.${unmoved}`, details: [hint] };
}

/** `ranking` has the casts that lose the most first. */
function lostAnswer({ total: { casts } }: UpdatesResult, ranking: string[]): Answer {
  const high = ranking.filter((id) => shareOf(casts[id]) >= MOST_LOST_SHARE);
  if (high.length === 0) {
    const [worst] = ranking;
    const headline = `Few updates are lost: at most ${percent(shareOf(casts[worst]))}, in ${castLabel(worst)}.`;
    return { tone: "good", headline, details: [] };
  }
  const shares = high.map((id) => `${percent(shareOf(casts[id]))} in ${castLabel(id)}`);
  return {
    tone: "warning",
    headline: `Weights kept in a narrow format would lose their updates: ${listed(shares, 4)}.`,
    details: ["Keep FP32 master weights, or apply the updates with Kahan summation or stochastic rounding."],
  };
}

function answerOf(result: UpdatesResult, ranking: string[]): Answer {
  const { total, skipped, cannotTell } = result;
  const { tone, headline, details } = cannotTell ? doubtAnswer(result, cannotTell) : lostAnswer(result, ranking);
  const gaps: string[] = [];
  if (unreadAmong(skipped).length > 0) gaps.push("Some of the input could not be read, and is not counted.");
  if (total.nonFinite > 0) gaps.push(`NaN or Inf is in ${percent(total.nonFinite / total.count)} of the weights.`);
  const overflows = Object.entries(total.casts).flatMap(([id, { overflow }]) =>
    overflow ? `${grouped(overflow)} in ${castLabel(id)}` : [],
  );
  if (overflows.length === 0)
    return { tone: gaps.length > 0 ? "warning" : tone, headline, details: [...gaps, ...details] };
  const alarm = `Weights overflow, before or after their update: ${listed(overflows, 4)}.`;
  return { tone: "bad", headline: alarm, details: [headline, ...gaps, ...details] };
}

function castsListing({ total }: UpdatesResult): Listing {
  const overflows = Object.values(total.casts).some(({ overflow }) => overflow);
  const headings = ["Format", "Updates", "Lost", ...(overflows ? ["Overflow"] : [])];
  const rows = Object.entries(total.casts).map(([id, { updates, lost, overflow = 0 }]) => {
    const cells = [castLabel(id), grouped(updates), countAndShare(lost, updates), countAndShare(overflow, updates)];
    return cells.slice(0, headings.length);
  });
  return { headings, rows };
}

function pooled({ items }: Folded<UpdatesResult["tensors"][number]>, id: string): LostUpdates {
  const all = items.map(({ casts }) => casts[id]);
  return { updates: sumOf(all, ({ updates }) => updates), lost: sumOf(all, ({ lost }) => lost) };
}

/** By count, since by share the norms and biases would fill the table. */
function tensorsListing({ tensors }: UpdatesResult, ranking: string[], most: number): Listing {
  const [worst] = ranking;
  const labelOf = labeller(tensors);
  const losing = foldByName(tensors, labelOf)
    .filter((group) => pooled(group, worst).lost > 0)
    .sort((left, right) => pooled(right, worst).lost - pooled(left, worst).lost);
  const shown = most === Infinity ? tensors.map((tensor) => ({ label: labelOf(tensor), items: [tensor] })) : losing;
  return {
    title: most === Infinity ? "Lost in each tensor" : "Tensors that lose the most updates",
    headings: ["Tensor", "Updates", ...ranking.map(castLabel)],
    rows: (tensors.length > 1 ? shown.slice(0, most) : []).map((group) => [
      group.label,
      grouped(pooled(group, worst).updates),
      ...ranking.map((id) => percent(shareOf(pooled(group, id)))),
    ]),
    rest: sumOf(shown.slice(most), ({ items }) => items.length),
  };
}

export function viewOf(result: UpdatesResult, most: number): View {
  const { total, tensors, learningRates, optimizers = [] } = result;
  const ranking = Object.keys(total.casts).sort((left, right) => total.casts[right].lost - total.casts[left].lost);
  const source =
    result.source === "adam"
      ? `${listed(optimizers)}'s step at a learning rate of ${listed(learningRates.map(figure))}`
      : "the change to the later checkpoint";
  const showsCounts = !NO_STEP.has(result.cannotTell?.code);
  return {
    title: titleOf(result),
    facts: `${counted(tensors.length, "tensor")}, ${counted(total.count, "weight")}, ${source}`,
    ...answerOf(result, ranking),
    listings: showsCounts ? [castsListing(result), tensorsListing(result, ranking, most)] : [],
    gate: gateOf(
      result.gate?.violations.map(({ message }) => message),
      most,
    ),
    notes: [...(showsCounts ? result.assumed : []), skippedSentence(result)],
  };
}
