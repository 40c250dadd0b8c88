/** What is said of a plan. */

import { posix } from "node:path";
import { castLabel } from "../../numerics/casts.js";
import { skippedSentence, titleOf } from "../../output/report/wording/summary.js";
import { firstRows, gateOf, type Listing, type View } from "../../output/view.js";
import { groupBy, sumOf } from "../../support/collections.js";
import { foldByName, foldedText } from "../../support/fold-names.js";
import { byteSize, counted, grouped, listed, percent, printable, quoted } from "../../support/text.js";
import { answerOf } from "./answer.js";
import type { Plan, PlannedTensor } from "./schema.js";
import { KEPT_TEXT } from "./scope.js";
import {
  bitsText,
  countIn,
  limitText,
  narrowestDamage,
  narrowestLabel,
  plannedOf,
  sensitivityOf,
  shortName,
  staysWide,
  timesText,
} from "./shares.js";

const LONGEST_BAR = 30;

function chosenDamage(tensors: PlannedTensor[]): string {
  return percent(sumOf(tensors, ({ cast, damage }) => damage[cast ?? ""]));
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

/** What each cast holds under the plan. */
function castsListing(plan: Plan): Listing {
  const planned = plannedOf(plan);
  const byCast = groupBy(planned, ({ cast }) => cast ?? "");
  const rows = plan.casts.flatMap(({ id }) => {
    const own = byCast.get(id);
    if (!own) return [];
    return [[castLabel(id), grouped(own.length), percent(countIn(own) / countIn(planned)), chosenDamage(own)]];
  });
  return { headings: ["Cast", "Tensors", "Values", "Damage"], rows };
}

function damageListing({ sizes = [] }: Plan): Listing {
  const rows = sizes.map(({ flag, value, bytes, damage, chosen }) => [
    `${flag} ${value}`,
    byteSize(bytes),
    percent(damage),
    `${"█".repeat(Math.round(damage * LONGEST_BAR))}${chosen ? " this plan" : ""}`.trim(),
  ]);
  return { title: "Damage at each size", headings: ["Plan", "Size", "Damage", ""], rows: rows.length > 1 ? rows : [] };
}

function errorListing({ sizes = [], bits, bytes, outputError, program }: Plan): Listing {
  const errorText = (error?: number | null): string => (typeof error === "number" ? percent(error) : "breaks");
  const thisPlan = [errorText(outputError?.measured), "this plan"];
  const rows: [label: string, bytes: number, ...cells: string[]][] = [];
  for (const { flag, value, chosen, ...size } of sizes)
    rows.push([
      `${flag} ${value}`,
      size.bytes,
      bitsText(size.bits),
      errorText(size.outputError),
      ...(chosen ? thisPlan : ["", ""]),
    ]);
  for (const one of program?.uniform ?? [])
    rows.push([`all ${castLabel(one.cast)}`, one.bytes, "", "", errorText(one.outputError), ""]);
  if (bytes !== null && bits !== null && !sizes.some(({ chosen }) => chosen))
    rows.push(["--max-output-error", bytes, bitsText(bits), errorText(outputError?.predicted), ...thisPlan]);
  rows.sort((left, right) => left[1] - right[1]);
  return {
    title: "Output error at each size",
    headings: ["Plan", "Size", "Bits", "Predicted", "Measured", ""],
    rows: rows.map(([label, size, ...cells]) => [label, byteSize(size), ...cells]),
  };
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
  return [printable(label), cast, percent(narrowestDamage(tensors)), chosenDamage(tensors)];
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

/** What the figures rest on. */
function basisSentence({ program }: Plan): string {
  if (!program) return "Damage (squared error times squared gradient) ranks the harm to weights. It is not accuracy.";
  const { modules, measuredOn, learntFrom, heldOut, dtype, worstOutput } = program;
  const calls = `${counted(measuredOn, "call")}${heldOut ? ` other than the ${learntFrom} that gave the plan` : ""}`;
  const subject = `${listed([...new Set(modules)].map(printable))}${modules.length > 1 ? ", each part on its own outputs" : ""}`;
  const worst = worstOutput === null ? "" : ` It is largest in ${quoted(worstOutput)}.`;
  return `The error is that of ${subject}, run in ${dtype} on what cast writes, against FP32: the worst of ${calls}.${worst}`;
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
  return {
    title: titleOf(plan),
    facts: factsOf(plan),
    ...answerOf(plan),
    listings: [plan.program ? errorListing(plan) : damageListing(plan), castsListing(plan), tensorsListing(plan, most)],
    commands: commandsOf(plan),
    gate: gateOf(violationsOf(plan), most),
    notes: [...keptSentences(plan, Math.floor(most / 3)), skippedSentence(plan), basisSentence(plan)],
  };
}
