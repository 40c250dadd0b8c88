/** What each weight's squared errors are weighted by: its squared gradients, or Adam's running mean of them. */

import type { Checkpoint } from "../../inputs/adam/checkpoint.js";
import { adamStateOf } from "../../inputs/adam/state.js";
import { type FileEntry, Inputs } from "../../inputs/inputs.js";
import { matchTensors } from "../../inputs/matching.js";
import { type HeldTensor, type Named, underEveryName } from "../../inputs/open-tensors.js";
import { isMarkedGradient, withoutGradientMark } from "../../model/roles.js";
import { withoutModelKey } from "../../model/wrappers.js";
import type { Context } from "../../options/context.js";
import { greatest, groupBy } from "../../support/collections.js";
import { InputError, type Warning } from "../../support/errors.js";
import { listedNames, printable, quoted, shapeText } from "../../support/text.js";
import { sameShape } from "../../tensor/shape.js";
import { countOf } from "../../tensor/values.js";

/** The mean over `tensors`, of their squares if they are gradients, times `factor`. */
export interface Importance {
  tensors: HeldTensor[];
  factor: number;
}

export interface Importances {
  source: "gradients" | "adam" | "program";
  byWeight: Map<HeldTensor, Importance>;
}

export interface Saved extends Importances {
  /** All that their own files hold. */
  entries: readonly FileEntry[];
  warnings: Warning[];
}

export const HOW_TO_SAVE_GRADIENTS = [
  "Give a program that runs the model on a few inputs, last: -- python run.py",
  "Or save one batch's gradients, on data like that which the model will see, and pass them with --gradients:",
  "  model(**batch).loss.backward()",
  '  torch.save({n: p.grad for n, p in model.named_parameters() if p.grad is not None}, "gradients.pt")',
  "Transformers renames some layers as it loads them. To save that dictionary under the names in the model's files:",
  '  model.save_pretrained("gradients", state_dict=gradients)',
].join("\n");

function checkShape(weight: HeldTensor, weighting: HeldTensor): void {
  const { values } = weighting;
  if (sameShape(values.shape, weight.values.shape) && countOf(values) === countOf(weight.values)) return;
  throw new InputError(
    `${quoted(weight.name)} has shape ${shapeText(weight.values.shape)}, and ${quoted(weighting.name)} in ${printable(weighting.file)} has ${shapeText(values.shape)}.\n` +
      "Is that from another model, or one rank's shard? --exclude keeps a tensor as stored.",
  );
}

/** Each weight's gradient in one file. */
function gradientsIn(entries: FileEntry[], weightEntries: readonly FileEntry[]): Map<HeldTensor, HeldTensor> {
  const marked = entries.filter(({ name }) => isMarkedGradient(name));
  const renamed = (some: readonly FileEntry[]): Named[] =>
    underEveryName(some).map((one) => ({ ...one, name: withoutModelKey(withoutGradientMark(one.name)) }));
  const matches = matchTensors(renamed(weightEntries), renamed(marked.length > 0 ? marked : entries));
  return new Map([...matches].map(([weight, gradient]) => [weight.original, gradient.original]));
}

/** Each file is a batch, or a shard of one. `wanted` are the weights that need an importance. */
export async function fromGradients(
  paths: string[],
  weightEntries: readonly FileEntry[],
  wanted: HeldTensor[],
  { holder, reading }: Context,
): Promise<Saved> {
  const entries = await holder.entriesOf(await Inputs.find(paths, reading));
  const byFile = groupBy(entries, ({ file }) => file);
  const files = [...byFile.values()].map((own) => gradientsIn(own, weightEntries));
  const found = wanted
    .map((weight) => ({ weight, tensors: files.flatMap((gradients) => gradients.get(weight) ?? []) }))
    .filter(({ tensors }) => tensors.length > 0);
  if (found.length === 0) {
    throw new InputError(
      `no gradient has a weight's name: the weights are ${listedNames(wanted)}, and --gradients has ${listedNames(entries)}.\n` +
        HOW_TO_SAVE_GRADIENTS,
    );
  }
  for (const { weight, tensors } of found) {
    for (const gradient of tensors) checkShape(weight, gradient);
    if (tensors.some(({ file, name }) => file === weight.file && name === weight.name))
      throw new InputError(
        `--gradients names the weights themselves: ${printable(weight.file)}.\n${HOW_TO_SAVE_GRADIENTS}`,
      );
  }
  // A batch that did not reach a weight, as with an expert, counts as a gradient of zero.
  const batches = greatest(found, ({ tensors }) => tensors.length).tensors.length;
  const byWeight = new Map(found.map(({ weight, tensors }) => [weight, { tensors, factor: tensors.length / batches }]));
  return { source: "gradients", byWeight, entries, warnings: [] };
}

export async function fromAdam(checkpoint: Checkpoint, wanted: HeldTensor[], context: Context): Promise<Saved> {
  const adam = await adamStateOf(checkpoint, context, "Pass --gradients.");
  if (!adam) {
    throw new InputError(
      `${checkpoint.label} has no Adam state, and a cast's error alone does not tell how much harm it does.\n` +
        HOW_TO_SAVE_GRADIENTS,
    );
  }
  const byWeight = new Map<HeldTensor, Importance>();
  for (const weight of wanted) {
    const state = adam.states.get(weight);
    if (!state) continue;
    const { second, step, beta2 } = state;
    checkShape(weight, second);
    // The mean starts from zero, and a weight that was unfrozen late has had fewer steps.
    const factor = step && beta2 !== undefined && beta2 < 1 ? 1 / (1 - beta2 ** step) : 1;
    byWeight.set(weight, { tensors: [second], factor });
  }
  return { source: "adam", byWeight, entries: adam.beside, warnings: adam.warnings };
}
