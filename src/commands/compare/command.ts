import { STDIN } from "../../bytes/files.js";
import { Inputs, type Skipped, skippedAmong } from "../../inputs/inputs.js";
import type { Place } from "../../inputs/matching.js";
import type { Running } from "../../measure/pairs.js";
import { addSum, emptySum, normRatio } from "../../numerics/square-sum.js";
import type { Options } from "../../options/common.js";
import { type Context, withContext } from "../../options/context.js";
import * as flags from "../../options/flags.js";
import { prepareOutputs } from "../../options/outputs.js";
import { parseShare } from "../../options/quantities.js";
import { renderJson } from "../../output/json.js";
import { markdownOf } from "../../output/markdown.js";
import type { OutputKinds } from "../../output/view.js";
import { sumOf } from "../../support/collections.js";
import { InputError, type Warning } from "../../support/errors.js";
import { counted, listedNames } from "../../support/text.js";
import { countOf } from "../../tensor/values.js";
import { type CommandSpec, outcomeOf } from "../spec.js";
import { type Differences, findDifferences, mergeDifferences } from "./differences.js";
import { type ComparedTensor, expectedOf, type Fault, isComparable, judgePair } from "./judge.js";
import { findTwins, type TensorPair, unreadInEither } from "./twins.js";
import { type Comparison, viewOf } from "./view.js";

const COMPARISON_KINDS: OutputKinds<Comparison> = {
  ".json": async (comparison) => renderJson(comparison),
  ".md": async (comparison) => markdownOf(comparison, viewOf, comparison.warnings),
};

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
  const found = await findDifferences(comparable, running);
  const tensors = pairs.map((pair) => judgePair(pair, found.get(pair), maxL2Error));
  // A mask's size would drown every other error.
  const pooled = pairs.flatMap((pair, index) => (tensors[index].clamped ? [] : (found.get(pair) ?? [])));
  const { error, reference, maxAbs, nonFinite } = mergeDifferences(pooled);
  const expected = emptySum();
  for (const differences of pooled) addSum(expected, expectedOf(differences));
  const count = sumOf(comparable, (pair) => countOf(pair.reference.values));
  const total = {
    count,
    l2: normRatio(error, reference),
    expectedL2: normRatio(expected, reference),
    maxAbs,
    nonFinite,
  };
  return { tensors, total, warnings: nonFiniteWarnings(found) };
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
  const twins = findTwins(reference, other, filter);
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
    optimizerState: twins.optimizerState.map(({ name }) => name),
    skipped: [...inReference, ...inOther],
    gate: options.check || maxL2Error !== undefined ? gateOf(tensors, twins.onlyInReference, unread) : null,
  };
  await writeOutputs(comparison);
  return comparison;
}

export const COMPARE: CommandSpec = {
  arguments: {
    "<reference>": "the original: a file, folder or glob; FILE::NAME picks one tensor",
    "<other>": "the same tensors after a conversion, or from another run",
  },
  flags: {
    Input: { ...flags.filters("compare"), ...flags.LAYOUT, ...flags.THREADS },
    "Gate (exit code 1 if a tensor breaks it, has new NaN or Inf or another shape, or is missing or unread)": {
      "--check": "no error may be over twice what the other's type or scheme explains",
      "--max-l2-error <share>": "a limit in place of that, such as 1%: for two runs, or calibrated weights",
      "--allow-unread": "data that cannot be read does not fail the gate",
    },
    Output: flags.outputs("a .json or .md report", "tensor and violation"),
  },
  examples: [
    "compare model/ model-fp8/ --check",
    "compare f16.gguf q4_k_m.gguf",
    "compare fp32-run.npz fp16-run.npz --max-l2-error 1%",
  ],
  async run(paths, options, surroundings) {
    if (paths.every((path) => path === STDIN)) throw new InputError("only one of the inputs can be standard input.");
    return outcomeOf(await withContext(options, surroundings, (context) => compare(paths, options, context)), viewOf);
  },
};
