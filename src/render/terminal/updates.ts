/** The `updates` command in the terminal. */
import { castLabel } from "../../numerics/casts.js";
import { countAndShare, counted, figure, grouped, listed, percent } from "../../support/text.js";
import type { LostUpdates, UpdatesResult } from "../../updates/result.js";
import { labeller, skippedSentence, titleOf } from "../summary.js";
import { headline, type Style, sections, table, titled, wrapped } from "./layout.js";

const MOST_LISTED = 10;
/** Some update is always near zero. From this share on, training is changed by what it loses. */
const HIGH_SHARE = 0.05;

function shareOf({ updates, lost }: LostUpdates): number {
  return updates === 0 ? 0 : lost / updates;
}

function answerLines({ total }: UpdatesResult, ranking: string[], style: Style): string[] {
  const [worst] = ranking;
  if (total.casts[worst].updates === 0)
    return headline("No weight changes, so there is no update to lose.", "warning", style);
  const high = ranking.filter((id) => shareOf(total.casts[id]) >= HIGH_SHARE);
  if (high.length === 0)
    return headline(
      `Few updates are lost: at most ${percent(shareOf(total.casts[worst]))}, in ${castLabel(worst)}.`,
      "good",
      style,
    );
  const shares = high.map((id) => `${percent(shareOf(total.casts[id]))} in ${castLabel(id)}`);
  const remedy = "Keep FP32 master weights, or apply the updates with Kahan summation or stochastic rounding.";
  return [
    ...headline(`Weights kept in a narrow format would lose their updates: ${listed(shares, 4)}.`, "warning", style),
    ...wrapped(remedy, style.width),
  ];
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
  const { total, tensors, learningRates } = result;
  const ids = Object.keys(total.casts);
  const ranking = ids.toSorted((left, right) => total.casts[right].lost - total.casts[left].lost);
  const source =
    result.source === "adam"
      ? `Adam's step at a learning rate of ${listed(learningRates.map(figure))}`
      : "the change to the later checkpoint";
  const rows = ids.map((id) => [
    castLabel(id),
    grouped(total.casts[id].updates),
    countAndShare(total.casts[id].lost, total.casts[id].updates),
  ]);
  const skipped = skippedSentence(result);
  return sections(
    titled(
      titleOf(result),
      `${counted(tensors.length, "tensor")}, ${counted(total.count, "weight")}, ${source}`,
      style,
    ),
    answerLines(result, ranking, style),
    table(["Format", "Updates", "Lost"], rows, style),
    tensorLines(result, ranking, style),
    skipped ? wrapped(skipped, style.width).map(style.paint.dim) : [],
  );
}
