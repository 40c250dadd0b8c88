/** The `updates` command in the terminal. */

import { castLabel } from "../../numerics/casts.js";
import { labeller, skippedSentence, titleOf } from "../../output/report/wording/summary.js";
import { headline, INDENT, type Style, sections, table, titled, wrapped } from "../../output/terminal/layout.js";
import { unreadAmong } from "../../report/coverage.js";
import { countAndShare, counted, figure, grouped, listed, percent } from "../../support/text.js";
import { HIGH_SHARE, shareOf } from "./gate.js";
import type { Doubt, UpdatesResult } from "./result.js";

const MOST_LISTED = 10;

/** The difference is known to be no step. What is lost of it would be read as the answer, and so is not shown. */
const NO_STEP = new Set<Doubt["code"] | undefined>(["already-narrow", "steps-apart"]);
const WITH_STATE = "Pass a checkpoint with its Adam state, or FP32 weights from two consecutive steps.";
const WAYS_ON: Record<Doubt["code"], string> = {
  "already-narrow": `${WITH_STATE} Frozen weights can be left out with --exclude.`,
  "steps-apart": `One step is far smaller than their difference, and is lost far more often. ${WITH_STATE}`,
  "distance-unknown":
    "If it is one step or one LoRA merge, pass --one-update. Otherwise pass a checkpoint with its Adam state.",
  "no-update": WITH_STATE,
  "left-out": "Give the optimizer model.named_parameters(), which saves the names.",
};

function doubtLines({ total }: UpdatesResult, { code, reason, stateFault }: Doubt, style: Style): string[] {
  const unmoved = `${percent(total.unmoved / total.count)} of the weights did not move.`;
  const showsUnmoved = NO_STEP.has(code);
  const text = `Cannot tell how many updates are lost: ${reason}.${showsUnmoved ? ` ${unmoved}` : ""}`;
  const wayOn = stateFault
    ? `Adam's state gives no step: ${stateFault} Pass that checkpoint alone to see what it needs.`
    : WAYS_ON[code];
  return [...headline(text, "warning", style), ...wrapped(wayOn, style.width)];
}

function gapsOf({ total, skipped }: UpdatesResult): string[] {
  const gaps: string[] = [];
  if (unreadAmong(skipped).length > 0) gaps.push("Some of the input could not be read, and is not counted.");
  if (total.nonFinite > 0) gaps.push(`NaN or Inf is in ${percent(total.nonFinite / total.count)} of the weights.`);
  return gaps;
}

function lostLines(result: UpdatesResult, ranking: string[], style: Style): string[] {
  const { total, cannotTell } = result;
  const gaps = gapsOf(result);
  if (cannotTell)
    return [...doubtLines(result, cannotTell, style), ...gaps.flatMap((gap) => wrapped(gap, style.width))];
  const high = ranking.filter((id) => shareOf(total.casts[id]) >= HIGH_SHARE);
  if (high.length > 0) {
    const shares = high.map((id) => `${percent(shareOf(total.casts[id]))} in ${castLabel(id)}`);
    const text = `Weights kept in a narrow format would lose their updates: ${listed(shares, 4)}.`;
    const remedy = "Keep FP32 master weights, or apply the updates with Kahan summation or stochastic rounding.";
    return [...headline([text, ...gaps].join(" "), "warning", style), ...wrapped(remedy, style.width)];
  }
  const [worst] = ranking;
  const text = `Few updates are lost: at most ${percent(shareOf(total.casts[worst]))}, in ${castLabel(worst)}.`;
  const isClean = gaps.length === 0 && ranking.every((id) => !total.casts[id].overflow);
  return headline([text, ...gaps].join(" "), isClean ? "good" : "warning", style);
}

export function updatesGateLines({ gate }: UpdatesResult, style: Style): string[] {
  if (!gate) return [];
  if (gate.passed) return headline("Gate passed.", "good", style);
  return [
    ...headline(`Gate failed: ${counted(gate.violations.length, "violation")}.`, "bad", style),
    ...gate.violations.flatMap(({ message }) => wrapped(message, style.width, `${INDENT}- `)),
  ];
}

function overflowLines({ total }: UpdatesResult, style: Style): string[] {
  const counts = Object.entries(total.casts).flatMap(([id, { overflow }]) =>
    overflow ? `${grouped(overflow)} in ${castLabel(id)}` : [],
  );
  return counts.length > 0
    ? headline(`Weights overflow, before or after their update: ${listed(counts, 4)}.`, "bad", style)
    : [];
}

function tensorLines({ tensors }: UpdatesResult, ranking: string[], style: Style): string[] {
  const [worst] = ranking;
  const losing = tensors
    .filter(({ casts }) => casts[worst].lost > 0)
    .sort((left, right) => shareOf(right.casts[worst]) - shareOf(left.casts[worst]));
  const shown = style.all ? tensors : losing.slice(0, MOST_LISTED);
  if (shown.length === 0 || tensors.length === 1) return [];
  const labelOf = labeller(tensors);
  const rows = shown.map((tensor) => [
    labelOf(tensor),
    grouped(tensor.casts[worst].updates),
    ...ranking.map((id) => percent(shareOf(tensor.casts[id]))),
  ]);
  const title =
    shown.length < tensors.length ? "Tensors that lose the most (--all lists every tensor)" : "Lost in each tensor";
  return wrapped(title, style.width).concat(table(["Tensor", "Updates", ...ranking.map(castLabel)], rows, style));
}

export function renderUpdates(result: UpdatesResult, style: Style): Iterable<string> {
  const { total, tensors, learningRates, optimizers = [] } = result;
  const ids = Object.keys(total.casts);
  const ranking = ids.toSorted((left, right) => total.casts[right].lost - total.casts[left].lost);
  const source =
    result.source === "adam"
      ? `${listed(optimizers)}'s step at a learning rate of ${listed(learningRates.map(figure))}`
      : "the change to the later checkpoint";
  const overflows = overflowLines(result, style);
  const headings = ["Format", "Updates", "Lost", ...(overflows.length > 0 ? ["Overflow"] : [])];
  const rows = ids.map((id) => {
    const { updates, lost, overflow = 0 } = total.casts[id];
    const cells = [castLabel(id), grouped(updates), countAndShare(lost, updates), countAndShare(overflow, updates)];
    return cells.slice(0, headings.length);
  });
  const facts = `${counted(tensors.length, "tensor")}, ${counted(total.count, "weight")}, ${source}`;
  const showsCounts = !NO_STEP.has(result.cannotTell?.code);
  const notes = [...(showsCounts ? result.assumed : []), skippedSentence(result) ?? ""].join(" ").trim();
  return sections(
    titled(titleOf(result), facts, style),
    [...overflows, ...lostLines(result, ranking, style)],
    updatesGateLines(result, style),
    showsCounts ? table(headings, rows, style) : [],
    showsCounts ? tensorLines(result, ranking, style) : [],
    notes ? wrapped(notes, style.width).map(style.paint.dim) : [],
  );
}
