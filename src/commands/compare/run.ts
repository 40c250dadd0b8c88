import { STDIN } from "../../bytes/files.js";
import { type FileEntry, Inputs, type Skipped, skippedAmong } from "../../inputs/inputs.js";
import type { Place } from "../../inputs/matching.js";
import { isTensor } from "../../inputs/open-tensors.js";
import { type Running, runOnPairs } from "../../measure/pairs.js";
import { addSum, emptySum, normRatio } from "../../numerics/square-sum.js";
import type { Options, Surroundings } from "../../options/common.js";
import { type Context, withContext } from "../../options/context.js";
import { prepareOutputs } from "../../options/outputs.js";
import { parseShare } from "../../options/quantities.js";
import { renderJson } from "../../output/json.js";
import type { OutputKinds } from "../../output/kinds.js";
import { markdownOf } from "../../output/view.js";
import { sumOf } from "../../support/collections.js";
import { InputError, type Warning } from "../../support/errors.js";
import { counted, listedNames, printable } from "../../support/text.js";
import { countOf, equivalentCast, grainOf } from "../../tensor/values.js";
import { type Outcome, outcomeOf } from "../spec.js";
import { type Differences, FIND_DIFFERENCES, mergeDifferences } from "./differences.js";
import { expectedOf, isComparable, judgePair } from "./judge.js";
import type { ComparedTensor, Comparison, Fault } from "./result.js";
import { castWithTiles } from "./steps.js";
import { findTwins, type TensorPair, type Twins, unreadInEither } from "./twins.js";
import { viewOf } from "./view.js";

const COMPARISON_KINDS: OutputKinds<Comparison> = {
  ".json": async () => renderJson,
  ".md": async () => (comparison) => markdownOf(comparison, viewOf),
};

interface Side {
  path: string;
  inputs: Inputs;
  entries: FileEntry[];
}

function refuseNothingToCompare({ pairs, onlyInReference, onlyInOther }: Twins, reference: Side, other: Side): void {
  if (pairs.some((pair) => countOf(pair.reference.values) > 0)) return;
  const empty = [reference, other].find(({ entries }) => !entries.some(isTensor));
  if (empty) throw empty.inputs.nothingToScan(skippedAmong(empty.entries));
  if (onlyInReference.length === 0) throw new InputError("nothing to compare: the selection leaves no values.");
  throw new InputError(
    `the inputs have no tensor in common: ${printable(reference.path)} has ${listedNames(onlyInReference)}, ` +
      `and ${printable(other.path)} has ${listedNames(onlyInOther) || "none that is selected"}.\n` +
      "Tensors pair by name, and GGUF's names are not translated. A name must be in only one file of each input. FILE::NAME picks one from each.",
  );
}

function nonFiniteWarnings(found: Map<TensorPair, Differences>): Warning[] {
  const kinds = [
    ["sharedNonFinite", "non-finite-input", "the same NaN or Inf in both inputs"],
    ["madeFinite", "made-finite", "an Inf that was clamped"],
  ] as const;
  return kinds.flatMap(([field, code, what]) => {
    const holding = [...found].filter(([, differences]) => differences[field] > 0);
    if (holding.length === 0) return [];
    const count = sumOf(holding, ([, differences]) => differences[field]);
    const names = listedNames(holding.map(([{ reference }]) => reference));
    return { file: null, code, message: `the errors leave out ${counted(count, "value")} with ${what}, in ${names}.` };
  });
}

async function comparePairs(
  pairs: TensorPair[],
  maxL2Error: number | undefined,
  running: Running,
): Promise<Pick<Comparison, "tensors" | "total" | "warnings">> {
  const comparable = pairs.filter(isComparable);
  const bySpan = await runOnPairs(
    FIND_DIFFERENCES,
    comparable.map(({ reference, other }) => {
      const scheme = equivalentCast(other.values);
      const grain = grainOf(other.values);
      const casts = scheme ? [scheme] : [];
      if (grain) casts.push(castWithTiles(grain));
      return { values: reference.values, others: [other.values], settings: { scheme }, casts };
    }),
    running,
  );
  const found = new Map(comparable.map((pair, index) => [pair, mergeDifferences(bySpan[index])]));
  const tensors = pairs.map((pair) => judgePair(pair, found.get(pair), maxL2Error));
  // A mask's size would drown every other error.
  const pooled = pairs.flatMap((pair, index) => (tensors[index].clamped ? [] : (found.get(pair) ?? [])));
  const { error, reference, maxAbs, nonFinite } = mergeDifferences(pooled);
  const expected = emptySum();
  for (const differences of pooled) addSum(expected, expectedOf(differences));
  return {
    tensors,
    total: {
      count: sumOf(comparable, (pair) => countOf(pair.reference.values)),
      l2: normRatio(error, reference),
      expectedL2: normRatio(expected, reference),
      maxAbs,
      nonFinite,
    },
    warnings: nonFiniteWarnings(found),
  };
}

function gateOf(tensors: ComparedTensor[], missing: Place[], unread: Skipped[]): Comparison["gate"] {
  const violation = ({ file, name }: Place, fault: Fault): Place & Fault => ({ file, name, ...fault });
  const violations = [
    ...tensors.flatMap((tensor) => (tensor.fault ? violation(tensor, tensor.fault) : [])),
    ...missing.map((tensor) => violation(tensor, { limit: "missing", message: "is only in the reference." })),
    ...unread.map((skip) => violation(skip, { limit: "unread", message: `could not be read: ${skip.reason}.` })),
  ];
  return { passed: violations.length === 0, violations };
}

async function compare(paths: string[], options: Options, context: Context): Promise<Comparison> {
  const { holder, filter, reading } = context;
  const maxL2Error = options.maxL2Error === undefined ? undefined : parseShare(options.maxL2Error, "--max-l2-error");
  const found = await Promise.all(paths.map((path) => Inputs.find([path], reading)));
  const inputPaths = found.flatMap((inputs) => inputs.paths());
  const writeOutputs = prepareOutputs(COMPARISON_KINDS, options, inputPaths);

  const reference = { path: paths[0], inputs: found[0], entries: await holder.entriesOf(found[0]) };
  const other = { path: paths[1], inputs: found[1], entries: await holder.entriesOf(found[1]) };
  const isPicked = paths.some((path) => path.includes("::"));
  const twins = findTwins(reference.entries, other.entries, filter, isPicked);
  refuseNothingToCompare(twins, reference, other);
  const [inReference, inOther] = [reference, other].map(({ entries }) =>
    skippedAmong(entries).filter(({ name }) => filter.selects(name)),
  );
  const unread = options.allowUnread ? [] : unreadInEither(inReference, inOther);
  const { tensors, total, warnings } = await comparePairs(twins.pairs, maxL2Error, context);
  const comparison = {
    reference: reference.path,
    other: other.path,
    maxL2Error,
    warnings: [...context.inputWarnings(), ...warnings],
    tensors,
    total,
    onlyInReference: twins.onlyInReference.map(({ name }) => name),
    onlyInOther: twins.onlyInOther.map(({ name }) => name),
    skipped: [...inReference, ...inOther],
    gate: options.check || maxL2Error !== undefined ? gateOf(tensors, twins.onlyInReference, unread) : null,
  };
  await writeOutputs(comparison);
  return comparison;
}

export async function run(paths: string[], options: Options, surroundings: Surroundings): Promise<Outcome> {
  if (paths.every((path) => path === STDIN)) throw new InputError("only one of the inputs can be standard input.");
  return outcomeOf(await withContext(options, surroundings, (context) => compare(paths, options, context)), viewOf);
}
