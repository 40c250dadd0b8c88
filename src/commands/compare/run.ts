import { STDIN } from "../../bytes/files.js";
import { filterOf } from "../../inputs/filter.js";
import { type FileEntry, Inputs, skippedAmong } from "../../inputs/inputs.js";
import { holding, isTensor } from "../../inputs/open-tensors.js";
import {
  type InputOptions,
  type JudgingOptions,
  readOptionsOf,
  type Surroundings,
  threadsOf,
} from "../../options/common.js";
import { prepareOutputs } from "../../options/outputs.js";
import { parseShare } from "../../options/quantities.js";
import { renderJson } from "../../output/json.js";
import type { OutputKinds } from "../../output/kinds.js";
import { InputError } from "../../support/errors.js";
import { listedNames, printable } from "../../support/text.js";
import { countOf } from "../../tensor/values.js";
import { comparePairs, gateOf } from "./compare.js";
import type { Comparison } from "./result.js";
import { findTwins, type Twins, unreadInEither } from "./twins.js";

const COMPARISON_KINDS: OutputKinds<Comparison> = {
  ".json": async () => renderJson,
  ".md": async () => (await import("./markdown.js")).comparisonMarkdown,
};

export type CompareOptions = InputOptions &
  Pick<JudgingOptions, "check" | "maxL2Error" | "allowUnread" | "output"> & { threads?: string };

interface Side {
  path: string;
  inputs: Inputs;
  members: FileEntry[];
}

function refuseNothingToCompare({ pairs, onlyInReference, onlyInOther }: Twins, reference: Side, other: Side): void {
  if (pairs.some((pair) => countOf(pair.reference.values) > 0)) return;
  const empty = [reference, other].find(({ members }) => !members.some(isTensor));
  if (empty) throw empty.inputs.nothingToScan(skippedAmong(empty.members));
  if (onlyInReference.length === 0) throw new InputError("nothing to compare: the selection leaves no values.");
  throw new InputError(
    `the inputs have no tensor in common: ${printable(reference.path)} has ${listedNames(onlyInReference)}, ` +
      `and ${printable(other.path)} has ${listedNames(onlyInOther) || "none that is selected"}.\n` +
      "Tensors pair by name, and GGUF's names are not translated. A name must be in only one file of each input. FILE::NAME picks one from each.",
  );
}

export async function compare(
  paths: string[],
  options: CompareOptions,
  { stdin, onProgress }: Surroundings,
): Promise<Comparison> {
  if (paths.every((path) => path === STDIN)) throw new InputError("only one of the inputs can be standard input.");
  const maxL2Error = options.maxL2Error === undefined ? undefined : parseShare(options.maxL2Error, "--max-l2-error");
  const threads = threadsOf(options);
  const filter = await filterOf(options);
  const reading = readOptionsOf(options, { stdin });
  const found = await Promise.all(paths.map((path) => Inputs.find([path], reading)));
  const inputPaths = found.flatMap((inputs) => inputs.paths());
  const writeOutputs = prepareOutputs(COMPARISON_KINDS, options, inputPaths);

  const comparison = await holding(async (holder): Promise<Comparison> => {
    const reference = { path: paths[0], inputs: found[0], members: await holder.entriesOf(found[0]) };
    const other = { path: paths[1], inputs: found[1], members: await holder.entriesOf(found[1]) };
    const isPicked = paths.some((path) => path.includes("::"));
    const twins = findTwins(reference.members, other.members, filter, isPicked);
    refuseNothingToCompare(twins, reference, other);
    const [inReference, inOther] = [reference, other].map(({ members }) =>
      skippedAmong(members).filter(({ name }) => filter.selects(name)),
    );
    const skipped = [...inReference, ...inOther];
    const unread = options.allowUnread ? [] : unreadInEither(inReference, inOther);
    const { tensors, total, warnings } = await comparePairs(twins.pairs, maxL2Error, { threads, onProgress });
    return {
      reference: reference.path,
      other: other.path,
      maxL2Error,
      warnings: [...holder.warnings, ...filter.unmatched(), ...warnings],
      tensors,
      total,
      onlyInReference: twins.onlyInReference.map(({ name }) => name),
      onlyInOther: twins.onlyInOther.map(({ name }) => name),
      skipped,
      gate: options.check || maxL2Error !== undefined ? gateOf(tensors, twins.onlyInReference, unread) : null,
    };
  });
  await writeOutputs(comparison);
  return comparison;
}
