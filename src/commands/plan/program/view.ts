/** What is said of a plan that was measured on a program. */

import { castLabel } from "../../../numerics/casts.js";
import type { Answer, Listing } from "../../../output/view.js";
import { byteSize, counted, listed, percent, printable, quoted } from "../../../support/text.js";
import type { Plan } from "../schema.js";
import { bitsText } from "../shares.js";

type Program = NonNullable<Plan["program"]>;
type Uniform = Program["uniform"][number];

export function errorText(error: number | null | undefined): string {
  if (error === undefined) return "";
  return error === null ? "breaks" : percent(error);
}

/** As it was typed, without the rounding of `percent`. */
export function limitText(share: number): string {
  return `${Number((100 * share).toPrecision(12))}%`;
}

function uniformSentence({ maxOutputError: limit, bytes }: Plan, { uniform }: Program): string {
  const half = uniform.find(({ cast }) => cast === "fp16");
  const within = uniform.find(({ outputError }) => limit !== undefined && outputError !== null && outputError <= limit);
  const takes = ({ cast, bytes }: Uniform): string => `${castLabel(cast)} takes ${byteSize(bytes)}`;
  const others = within && within.bytes !== half?.bytes && within.bytes > (bytes ?? 0) ? [within] : [];
  return `${listed([...(half ? [half] : []), ...others].map(takes))}.`;
}

function headlineOf({ bytes, outputError, gate, maxBytes, maxOutputError }: Plan, { uniform, broke }: Program): string {
  if (bytes === null || !outputError) {
    const [{ cast, bytes: least, outputError: error }] = uniform;
    const does = error === null ? "breaks the outputs" : `has an output error of ${percent(error)}`;
    return `${castLabel(cast)} everywhere takes ${byteSize(least)}, and ${does}.`;
  }
  const size = byteSize(bytes);
  if (outputError.measured === null) return `The plan of ${size} breaks the outputs: ${printable(broke ?? "")}.`;
  const error = percent(outputError.measured);
  if (gate?.passed === false) {
    const limit =
      maxOutputError === undefined ? `fits in ${byteSize(maxBytes ?? 0)}` : `is within ${limitText(maxOutputError)}`;
    return `No plan ${limit}. The nearest takes ${size}, with an output error of ${error}.`;
  }
  const within = maxOutputError === undefined ? "" : `, within ${limitText(maxOutputError)}`;
  return `The model takes ${size}, with an output error of ${error}${within}.`;
}

/** Where the type that the model runs in is most of its error, no plan can mend that. */
function floorSentences({ outputError }: Plan, { dtype, floor }: Program): string[] {
  const isMost = floor > (outputError?.measured ?? Infinity) / 2;
  return isMost ? [`It runs in ${dtype}, which alone gives ${percent(floor)}.`] : [];
}

function spreadSentences({ outputError }: Plan, { rareError, keepsMargin }: Program): string[] {
  if (rareError === null || !(keepsMargin || rareError > 2 * (outputError?.measured ?? Infinity))) return [];
  const margin = keepsMargin ? ", so it keeps a margin" : "";
  return [`The error differs widely between inputs${margin}: one in a hundred may reach ${percent(rareError)}.`];
}

export function programAnswer(plan: Plan, program: Program): Answer {
  const { bytes, gate, outputError } = plan;
  const details = [...spreadSentences(plan, program), ...floorSentences(plan, program)];
  if (!program.heldOut)
    details.unshift(
      "That is on the one call that it was planned from, and other inputs may do far worse: give the program several.",
    );
  if (bytes === null) details.push("Choose a size with --max-output-error or --size.");
  details.push(uniformSentence(plan, program));
  const isBad = gate?.passed === false || outputError?.measured === null;
  const tone = program.heldOut ? "good" : "warning";
  return { tone: isBad ? "bad" : tone, headline: headlineOf(plan, program), details };
}

export function programListing({ sizes = [], bits, bytes, outputError }: Plan, { uniform }: Program): Listing {
  const measured = errorText(outputError?.measured);
  const rows = [
    ...sizes.map((size) => ({
      bytes: size.bytes,
      cells: [
        `${size.flag} ${size.value}`,
        bitsText(size.bits),
        errorText(size.outputError),
        ...(size.chosen ? [measured, "this plan"] : ["", ""]),
      ],
    })),
    ...uniform.map((one) => ({
      bytes: one.bytes,
      cells: [`all ${castLabel(one.cast)}`, "", "", errorText(one.outputError), ""],
    })),
  ];
  if (bytes !== null && bits !== null && !sizes.some(({ chosen }) => chosen))
    rows.push({
      bytes,
      cells: ["--max-output-error", bitsText(bits), errorText(outputError?.predicted), measured, "this plan"],
    });
  rows.sort((left, right) => left.bytes - right.bytes);
  return {
    title: "Output error at each size",
    headings: ["Plan", "Size", "Bits", "Predicted", "Measured", ""],
    rows: rows.map(({ bytes, cells: [label, ...rest] }) => [label, byteSize(bytes), ...rest]),
  };
}

export function measuredSentence({ modules, measuredOn, learntFrom, heldOut, dtype, worstOutput }: Program): string {
  const calls = heldOut
    ? `${counted(measuredOn, "call")} other than the ${learntFrom} that gave the plan`
    : counted(measuredOn, "call");
  const subject = `${listed([...new Set(modules)].map(printable))}${modules.length > 1 ? ", each part on its own outputs" : ""}`;
  const worst = worstOutput === null ? "" : ` It is largest in ${quoted(worstOutput)}.`;
  return `The error is that of ${subject}, run in ${dtype} on what cast writes, against FP32: the worst of ${calls}.${worst}`;
}
