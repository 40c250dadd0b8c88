/** What is said of a plan. */

import { posix } from "node:path";
import { layerOf } from "../../model/layers.js";
import { withoutCommonStart } from "../../model/wrappers.js";
import { castLabel } from "../../numerics/casts.js";
import { skippedSentence, titleOf } from "../../output/report/wording/summary.js";
import { type Answer, firstRows, gateOf, type Listing, type View } from "../../output/view.js";
import { groupBy } from "../../support/collections.js";
import { foldByName, foldedText } from "../../support/fold-names.js";
import { byteSize, counted, figure, grouped, listed, percent, printable } from "../../support/text.js";
import { limitText, measuredSentence, programAnswer, programListing } from "./program/view.js";
import type { Plan, PlannedTensor } from "./schema.js";
import { ALL_EXPERTS, KEPT_TEXT } from "./scope.js";
import {
  bitsText,
  chosenBits,
  chosenDamage,
  countIn,
  narrowestCast,
  narrowestDamage,
  plannedOf,
  sensitivityOf,
  staysWide,
} from "./shares.js";

const LONGEST_BAR = 30;
const CAVEAT = "Damage (squared error times squared gradient) ranks the harm to weights. It is not accuracy.";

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
  const sources = {
    adam: "Adam's second moment",
    gradients: `the gradients in ${files}`,
    program: "the program's outputs",
  };
  const subject = `${grouped(planned.length)} of ${counted(tensors.length, "tensor")} planned`;
  return `${subject}${plan.for ? ` for ${plan.for}` : ""}, ${counted(countIn(planned), "value")}, weighted by ${sources[importance.source]}`;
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
  if (plan.gate?.passed === false) {
    const headline = `No plan fits in ${byteSize(plan.maxBytes ?? 0)}. The nearest has ${narrowest} everywhere.`;
    return { tone: "bad", headline: headline + covered, details };
  }
  if (frontier[0].damage === 0)
    return { tone, headline: `There is no damage to plan for: ${narrowest} does none.${covered}`, details };
  if (bits !== null && damage !== null) {
    const headline = `At ${chosenBits(plan) ?? bitsText(bits)} bits a value, the damage is ${percent(damage)} of what ${narrowest} everywhere does.`;
    return { tone, headline: headline + covered, details };
  }
  const half = plan.sizes?.find((size) => size.damage <= 0.5);
  const headline = half
    ? `${half.value} bits a value leave ${percent(half.damage)} of the damage that ${narrowest} everywhere does at ${bitsText(frontier[0].bits)}.`
    : `No other cast halves the damage that ${narrowest} everywhere does.`;
  return { tone, headline: headline + covered, details: ["Choose a size with --bits or --size.", ...details] };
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

function sizesListing({ sizes = [] }: Plan): Listing {
  const rows = sizes.map(({ flag, value, bytes, damage, chosen }) => [
    `${flag} ${value}`,
    byteSize(bytes),
    percent(damage),
    `${"█".repeat(Math.round(damage * LONGEST_BAR))}${chosen ? " this plan" : ""}`.trim(),
  ]);
  return { title: "Damage at each size", headings: ["Plan", "Size", "Damage", ""], rows: rows.length > 1 ? rows : [] };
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

function commandsOf({ commands, bits }: Plan): View["commands"] {
  if (!commands) return [];
  const plan = {
    title: bits === null ? "To choose a size" : "For exactly this plan",
    words: ["precision-scan", ...commands.plan],
  };
  return commands.cast ? [plan, { title: "To write it", words: ["precision-scan", ...commands.cast] }] : [plan];
}

function violationsOf({ gate }: Plan): string[] | undefined {
  if (!gate || gate.passed) return undefined;
  return gate.violations.map(({ limit, allowed, found }) =>
    limit === "size"
      ? `The smallest plan takes ${counted(found ?? 0, "byte")}, and the limit is ${grouped(allowed)}. A narrower cast in -f may fit.`
      : `The widest plan's output error is ${found === null ? "not finite" : percent(found)}, and the limit is ${limitText(allowed)}.`,
  );
}

export function viewOf(plan: Plan, most: number): View {
  const { program } = plan;
  return {
    title: titleOf(plan),
    facts: factsOf(plan),
    ...(program ? programAnswer(plan, program) : answerOf(plan)),
    listings: [
      program ? programListing(plan, program) : sizesListing(plan),
      castsListing(plan),
      tensorsListing(plan, most),
    ],
    commands: commandsOf(plan),
    gate: gateOf(violationsOf(plan), most),
    notes: [
      ...keptSentences(plan, Math.floor(most / 3)),
      skippedSentence(plan),
      program ? measuredSentence(program) : CAVEAT,
    ],
  };
}
