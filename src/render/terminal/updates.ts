/** The `updates` command in the terminal. */

import { castLabel } from "../../numerics/casts.js";
import { countAndShare, counted, figure, grouped, listed, percent } from "../../support/text.js";
import type { LostUpdates, UpdatesResult } from "../../updates/result.js";
import { isOneStep } from "../../updates/steps-apart.js";
import { labeller, skippedSentence, titleOf } from "../wording/summary.js";
import { headline, type Style, sections, table, titled, wrapped } from "./layout.js";

const MOST_LISTED = 10;
/** Some update is always near zero. From this share on, training is changed by what it loses. */
const HIGH_SHARE = 0.05;

function shareOf({ updates, lost }: LostUpdates): number {
  return updates === 0 ? 0 : lost / updates;
}

function lostLines({ total, apart, skipped }: UpdatesResult, ranking: string[], style: Style): string[] {
  const [worst] = ranking;
  const isPartial = skipped.some(({ code }) => code === "unread");
  const covered = isPartial ? " Some of the input could not be read, and is not counted." : "";
  if (total.casts[worst].updates === 0)
    return headline(`No weight changes, so there is no update to lose.${covered}`, "warning", style);
  const high = ranking.filter((id) => shareOf(total.casts[id]) >= HIGH_SHARE);
  if (high.length > 0) {
    const shares = high.map((id) => `${percent(shareOf(total.casts[id]))} in ${castLabel(id)}`);
    const text = `Weights kept in a narrow format would lose their updates: ${listed(shares, 4)}.${covered}`;
    const remedy = "Keep FP32 master weights, or apply the updates with Kahan summation or stochastic rounding.";
    return [...headline(text, "warning", style), ...wrapped(remedy, style.width)];
  }
  const most = `at most ${percent(shareOf(total.casts[worst]))}, in ${castLabel(worst)}`;
  if (apart && !isOneStep(apart)) {
    const text = `Little of the change over ${counted(apart.count, apart.unit)} is lost: ${most}. A single step may lose far more.`;
    return headline(text + covered, "warning", style);
  }
  const isClean = !isPartial && ranking.every((id) => !total.casts[id].overflow);
  return headline(`Few updates are lost: ${most}.${covered}`, isClean ? "good" : "warning", style);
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
  const notes = [...result.assumed, skippedSentence(result) ?? ""].join(" ").trim();
  return sections(
    titled(titleOf(result), facts, style),
    [...overflows, ...lostLines(result, ranking, style)],
    table(headings, rows, style),
    tensorLines(result, ranking, style),
    wrapped(notes, style.width).map(style.paint.dim),
  );
}
