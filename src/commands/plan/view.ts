/** What is said of a plan. */

import { posix } from "node:path";
import { layerOf } from "../../model/layers.js";
import { withoutCommonStart } from "../../model/wrappers.js";
import { castLabel } from "../../numerics/casts.js";
import { skippedSentence, titleOf } from "../../output/report/wording/summary.js";
import { type Answer, firstRows, type Listing, type View } from "../../output/view.js";
import { groupBy } from "../../support/collections.js";
import { foldByName, foldedText } from "../../support/fold-names.js";
import { byteSize, counted, figure, grouped, listed, percent, printable } from "../../support/text.js";
import { KEPT_TEXT } from "./reasons.js";
import type { Plan, PlannedTensor } from "./schema.js";
import { ALL_EXPERTS } from "./scope.js";
import {
  chosenDamage,
  countIn,
  narrowestCast,
  narrowestDamage,
  plannedOf,
  sensitivityOf,
  staysWide,
} from "./shares.js";

export type Point = Plan["frontier"][number];

/** Most of the choice is among the first few bits. */
const MARKS = [2.5, 3, 3.5, 4, 4.5, 5, 5.5, 6, 7, 8, 10, 12, 16, 24, 32];

const LONGEST_BAR = 30;
const CAVEAT = "Damage (squared error times squared gradient) ranks the harm to weights. It is not accuracy.";

export function bitsText(bits: number): string {
  return String(Number(bits.toFixed(2)));
}

export function timesText(times: number): string {
  return times < 1 ? times.toFixed(2) : figure(times);
}

/** Without what nearly every name has, so that a narrow table keeps what tells them apart. */
export function shortName({ name }: PlannedTensor): string {
  return layerOf({ name: withoutCommonStart(name) });
}

/** The cast that the shares of damage are measured in. */
export function narrowestLabel(plan: Plan): string {
  const ids = new Set(plannedOf(plan).map(narrowestCast));
  return ids.size === 1 ? castLabel([...ids][0]) : "the narrowest cast";
}

function factsOf(plan: Plan): string {
  const { tensors, importance } = plan;
  const planned = plannedOf(plan);
  const files = printable(listed(importance.files.map((file) => posix.basename(file))));
  const source = importance.source === "adam" ? "Adam's second moment" : `the gradients in ${files}`;
  const subject = `${grouped(planned.length)} of ${counted(tensors.length, "tensor")} planned`;
  return `${subject}${plan.for ? ` for ${plan.for}` : ""}, ${counted(countIn(planned), "value")}, weighted by ${source}`;
}

function answerOf(plan: Plan): Answer {
  const { bits, damage, bytes, storedBytes, frontier, tensors, skipped } = plan;
  const narrowest = narrowestLabel(plan);
  const isPartial = skipped.some(({ code }) => code === "unread");
  const tone = isPartial ? "warning" : "good";
  const covered = isPartial ? " Some of the input could not be read, and is not in the plan." : "";
  const details: string[] = [];
  if (bytes !== null)
    details.push(
      `The ${plan.for ? "model then takes" : "tensors then take"} ${byteSize(bytes)}, from ${byteSize(storedBytes)}.`,
    );
  const outside = 1 - countIn(plannedOf(plan)) / countIn(tensors);
  if (outside > 0)
    details.push(
      `${percent(outside)} of the values ${plan.for ? "are not packed" : "stay as stored"}, outside the average.`,
    );
  if (tensors.some(({ group }) => group === ALL_EXPERTS))
    details.push("All experts share one cast, so that transformers loads them.");
  if (frontier[0].damage === 0)
    return { tone, headline: `There is no damage to plan for: ${narrowest} does none.${covered}`, details };
  if (bits !== null && damage !== null) {
    const headline = `At ${bitsText(bits)} bits a value, the damage is ${percent(damage)} of what ${narrowest} everywhere does.`;
    return { tone, headline: headline + covered, details };
  }
  const half = frontier.find((point) => point.damage <= 0.5);
  const headline = half
    ? `${bitsText(half.bits)} bits a value leave ${percent(half.damage)} of the damage that ${narrowest} everywhere does at ${bitsText(frontier[0].bits)}.`
    : `No other cast halves the damage that ${narrowest} everywhere does.`;
  return { tone, headline: headline + covered, details: ["Choose a size with --bits.", ...details] };
}

/** What each cast holds under the plan. */
function castsListing(plan: Plan): Listing {
  const planned = plannedOf(plan);
  const byCast = groupBy(planned, ({ cast }) => cast ?? "");
  const rows = plan.casts.flatMap(({ id }) => {
    const own = byCast.get(id);
    if (!own) return [];
    return [[castLabel(id), grouped(own.length), percent(countIn(own) / countIn(planned)), percent(chosenDamage(own))]];
  });
  return { headings: ["Cast", "Tensors", "Values", "Damage"], rows };
}

/** A few points of the curve, near round numbers of bits, with the chosen one among them. */
function curveListing({ frontier, bits, damage }: Plan): Listing {
  const marked = MARKS.flatMap((mark) => frontier.findLast((point) => point.bits <= mark) ?? []);
  let points = [...new Set([frontier[0], ...marked, frontier[frontier.length - 1]])];
  const chosen = bits === null || damage === null ? undefined : { bits, damage };
  if (chosen) {
    const others = points.filter((point, index) => Math.abs(point.bits - chosen.bits) > (index === 0 ? 0 : 0.2));
    points = [...others, chosen].sort((left, right) => left.bits - right.bits);
  }
  const rows = points.map((point) => [
    bitsText(point.bits),
    percent(point.damage),
    `${"█".repeat(Math.round(point.damage * LONGEST_BAR))}${point === chosen ? " this plan" : ""}`,
  ]);
  return { headings: ["Bits", "Damage", ""], rows: rows.length > 1 ? rows : [] };
}

function sensitiveListing(plan: Plan, most: number): Listing {
  const planned = plannedOf(plan);
  const count = countIn(planned);
  const ranked = planned.toSorted((left, right) => sensitivityOf([right], count) - sensitivityOf([left], count));
  const rows = firstRows(ranked, most, (tensor) => [
    printable(shortName(tensor)),
    percent(tensor.count / count),
    percent(narrowestDamage([tensor])),
    timesText(sensitivityOf([tensor], count)),
  ]);
  const headings = ["Tensor", "Values", `In ${narrowestLabel(plan)}`, "Times the average"];
  return { title: "The tensors with the most damage for their size", headings, ...rows };
}

function choiceRow(label: string, tensors: PlannedTensor[]): string[] {
  const cast = castLabel(tensors[0].cast ?? "");
  return [printable(label), cast, percent(narrowestDamage(tensors)), percent(chosenDamage(tensors))];
}

/** The tensors that stay wide, or without a choice the most sensitive. */
function tensorsListing(plan: Plan, most: number): Listing {
  if (plan.bits === null) return sensitiveListing(plan, most);
  const planned = plannedOf(plan);
  const headings = ["Tensor", "Cast", `In ${narrowestLabel(plan)}`, "As planned"];
  if (most === Infinity) {
    const rows = planned.map((tensor) => choiceRow(shortName(tensor), [tensor]));
    return { title: "Each tensor's cast and damage", headings, rows };
  }
  const wide = planned.filter((tensor) => staysWide(tensor, plan));
  const folded = foldByName(wide, shortName, ({ cast }) => cast ?? "").sort(
    (left, right) => narrowestDamage(right.items) - narrowestDamage(left.items),
  );
  const rows = firstRows(folded, most, ({ label, items }) => choiceRow(label, items));
  return { title: "The tensors that stay wide, and their damage", headings, ...rows };
}

/** One sentence for each reason. */
function keptSentences({ tensors, for: target }: Plan, most: number): string[] {
  return Object.entries(KEPT_TEXT).flatMap(([reason, text]) => {
    const names = tensors.filter(({ kept }) => kept === reason).map(({ name }) => name);
    if (names.length === 0) return [];
    return `${target ? "Not packed" : "As stored"}, ${text} (${grouped(names.length)}): ${foldedText(names, most)}.`;
  });
}

export function viewOf(plan: Plan, most: number): View {
  return {
    title: titleOf(plan),
    facts: factsOf(plan),
    ...answerOf(plan),
    listings: [castsListing(plan), tensorsListing(plan, most), curveListing(plan)],
    notes: [...keptSentences(plan, Math.floor(most / 3)), skippedSentence(plan), CAVEAT],
  };
}
