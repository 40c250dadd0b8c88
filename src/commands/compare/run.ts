import { STDIN } from "../../bytes/files.js";
import { type FileEntry, Inputs, skippedAmong } from "../../inputs/inputs.js";
import { isTensor } from "../../inputs/open-tensors.js";
import type { Options, Surroundings } from "../../options/common.js";
import { type Context, withContext } from "../../options/context.js";
import { prepareOutputs } from "../../options/outputs.js";
import { parseShare } from "../../options/quantities.js";
import { renderJson } from "../../output/json.js";
import type { OutputKinds } from "../../output/kinds.js";
import { markdownOf } from "../../output/view.js";
import { InputError } from "../../support/errors.js";
import { listedNames, printable } from "../../support/text.js";
import { countOf } from "../../tensor/values.js";
import { type Outcome, outcomeOf } from "../spec.js";
import { comparePairs, gateOf } from "./compare.js";
import type { Comparison } from "./result.js";
import { findTwins, type Twins, unreadInEither } from "./twins.js";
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
