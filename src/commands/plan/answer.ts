/** The lines that a plan opens with: in damage where the gradients were saved, and in output error from a program. */

import { castLabel } from "../../numerics/casts.js";
import type { Answer } from "../../output/view.js";
import { byteSize, listed, percent, printable } from "../../support/text.js";
import type { Plan } from "./schema.js";
import { ALL_EXPERTS } from "./scope.js";
import { bitsText, chosenBits, countIn, limitText, narrowestLabel, plannedOf } from "./shares.js";

type Program = NonNullable<Plan["program"]>;

const NOT_HELD_OUT =
  "That is on the one call that it was planned from, and other inputs may do far worse: give the program several.";

function missedLimit({ maxBytes = 0, maxOutputError: limit }: Plan): string {
  return limit === undefined ? `No plan fits in ${byteSize(maxBytes)}.` : `No plan is within ${limitText(limit)}.`;
}

function damageHeadline(plan: Plan): string {
  const { damage, frontier, gate, sizes } = plan;
  const narrowest = narrowestLabel(plan);
  if (gate?.passed === false) return `${missedLimit(plan)} The nearest has ${narrowest} everywhere.`;
  if (frontier[0].damage === 0) return `There is no damage to plan for: ${narrowest} does none.`;
  if (damage !== null)
    return `At ${chosenBits(plan)} bits a value, the damage is ${percent(damage)} of what ${narrowest} everywhere does.`;
  const half = sizes?.find((size) => size.damage <= 0.5);
  if (!half) return `No other cast halves the damage that ${narrowest} everywhere does.`;
  return `${half.value} bits a value leave ${percent(half.damage)} of the damage that ${narrowest} everywhere does at ${bitsText(frontier[0].bits)}.`;
}

function damageAnswer(plan: Plan): Answer {
  const { bytes, storedBytes, frontier, gate, tensors, skipped } = plan;
  const [takes, stays] = plan.for ? ["model then takes", "are not packed"] : ["tensors then take", "stay as stored"];
  const outside = 1 - countIn(plannedOf(plan)) / countIn(tensors);
  const details: string[] = [];
  if (bytes !== null) details.push(`The ${takes} ${byteSize(bytes)}, from ${byteSize(storedBytes)}.`);
  else if (frontier[0].damage > 0) details.push("Choose a size with --bits or --size.");
  if (outside > 0) details.push(`${percent(outside)} of the values ${stays}, outside the average.`);
  if (tensors.some(({ group }) => group === ALL_EXPERTS))
    details.push("All experts share one cast, so that transformers loads them.");
  const isPartial = skipped.some(({ code }) => code === "unread");
  const covered = isPartial ? " Some of the input could not be read, and is not in the plan." : "";
  const tone = isPartial ? "warning" : "good";
  return { tone: gate?.passed === false ? "bad" : tone, headline: damageHeadline(plan) + covered, details };
}

function errorHeadline(plan: Plan, { uniform, broke }: Program): string {
  const { bytes, outputError, gate, maxOutputError } = plan;
  if (bytes === null || !outputError) {
    const [{ cast, bytes: least, outputError: error }] = uniform;
    const does = error === null ? "breaks the outputs" : `has an output error of ${percent(error)}`;
    return `${castLabel(cast)} everywhere takes ${byteSize(least)}, and ${does}.`;
  }
  const { measured } = outputError;
  if (measured === null) return `The plan of ${byteSize(bytes)} breaks the outputs: ${printable(broke ?? "")}.`;
  const takes = `takes ${byteSize(bytes)}, with an output error of ${percent(measured)}`;
  if (gate?.passed === false) return `${missedLimit(plan)} The nearest ${takes}.`;
  return `The model ${takes}${maxOutputError === undefined ? "" : `, within ${limitText(maxOutputError)}`}.`;
}

/** FP16, and the narrowest uniform cast within the limit if the plan beats it. */
function uniformSentence({ maxOutputError: limit = -1, bytes }: Plan, { uniform }: Program): string {
  const half = uniform.filter(({ cast }) => cast === "fp16");
  const within = uniform.find(({ outputError }) => (outputError ?? Infinity) <= limit);
  const others = within && within.bytes !== half[0].bytes && within.bytes > (bytes ?? 0) ? [within] : [];
  return `${listed([...half, ...others].map((one) => `${castLabel(one.cast)} takes ${byteSize(one.bytes)}`))}.`;
}

function errorAnswer(plan: Plan, program: Program): Answer {
  const { bytes, gate, outputError } = plan;
  const { heldOut, rareError, keepsMargin, dtype, floor } = program;
  const measured = outputError?.measured ?? Infinity;
  const details = heldOut ? [] : [NOT_HELD_OUT];
  if (rareError !== null && (keepsMargin || rareError > 2 * measured)) {
    const margin = keepsMargin ? ", so it keeps a margin" : "";
    details.push(`The error differs widely between inputs${margin}: one in a hundred may reach ${percent(rareError)}.`);
  }
  // Where the type that the model runs in is most of its error, no plan can mend that.
  if (floor > measured / 2) details.push(`It runs in ${dtype}, which alone gives ${percent(floor)}.`);
  if (bytes === null) details.push("Choose a size with --max-output-error or --size.");
  details.push(uniformSentence(plan, program));
  const isBad = gate?.passed === false || outputError?.measured === null;
  const tone = heldOut ? "good" : "warning";
  return { tone: isBad ? "bad" : tone, headline: errorHeadline(plan, program), details };
}

export function answerOf(plan: Plan): Answer {
  return plan.program ? errorAnswer(plan, plan.program) : damageAnswer(plan);
}
