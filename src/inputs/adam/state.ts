/** Adam's state for a checkpoint's weights, from the checkpoint itself or from the file beside it. */

import { existsSync } from "node:fs";
import { dirname, extname, join } from "node:path";
import { isOptimizerState, STATE_FILES } from "../../model/optimizer.js";
import { groupBy } from "../../support/collections.js";
import { InputError, type Warning, warningOn } from "../../support/errors.js";
import { counted, listed, listedWithReasons, printable, quoted } from "../../support/text.js";
import type { FileEntry, Skipped } from "../inputs.js";
import { type HeldTensor, isTensor } from "../open-tensors.js";
import { type Checkpoint, readCheckpoint, type Search } from "./checkpoint.js";
import { type AdamState, parameterGroups } from "./optimizer.js";
import { pairWithWeights } from "./state-pairing.js";

export function weightsAmong(entries: readonly FileEntry[]): HeldTensor[] {
  return entries.filter(isTensor).filter(({ name }) => !isOptimizerState(name));
}

export function refuseRepeatedNames(tensors: readonly HeldTensor[]): void {
  const repeated = [...groupBy(tensors, ({ name }) => name).values()].find(({ length }) => length > 1);
  if (!repeated) return;
  throw new InputError(
    `${quoted(repeated[0].name)} is in more than one file: ${listed(repeated.map(({ file }) => printable(file)))}.\n` +
      "Pass one checkpoint at a time.",
  );
}

function stateFileBeside({ entries }: Checkpoint): string | undefined {
  const model = entries.find(({ file }) => extname(file) === ".safetensors");
  if (!model) return undefined;
  const paths = STATE_FILES.map((name) => join(dirname(model.file), name));
  return paths.find((path) => existsSync(path) && !entries.some(({ file }) => join(file) === path));
}

/** A tree of moments may have any name, such as `adam.mu`. */
export function momentsIn(checkpoint: Checkpoint): Set<HeldTensor> {
  const parameters = parameterGroups(checkpoint).flat();
  return new Set(parameters.flatMap(({ state }) => (state ? [state.first, state.second] : [])));
}

interface PairedState {
  states: Map<HeldTensor, AdamState>;
  /** Norms and biases whose state could be another's. They are not in `states`. */
  ambiguous: Set<HeldTensor>;
  /** The entries of the file beside the checkpoint, if the state is there. */
  beside: readonly FileEntry[];
  warnings: Warning[];
}

/**
 * Adam's state for each of the checkpoint's weights that has one. Undefined if there is no such state at all.
 * `hint` says what else the user could give the command.
 */
export async function adamStateOf(
  checkpoint: Checkpoint,
  search: Search,
  hint: string,
): Promise<PairedState | undefined> {
  const besidePath = momentsIn(checkpoint).size > 0 ? undefined : stateFileBeside(checkpoint);
  const withState = besidePath ? await readCheckpoint([besidePath], search) : checkpoint;
  const groups = parameterGroups(withState);
  const moments = momentsIn(withState);
  if (moments.size === 0) return undefined;
  const momentNames = new Set([...moments].map(({ name }) => name));
  refuseRepeatedNames(withState.entries.filter(isTensor).filter(({ name }) => momentNames.has(name)));

  const [{ file }] = moments;
  const weights = weightsAmong(checkpoint.entries).filter((weight) => !moments.has(weight));
  const selected = weights.filter(({ name }) => search.filter.selects(name));
  let pairing = pairWithWeights(groups, weights);
  // The filters may leave out the frozen or copied weights that stood in the way.
  if (typeof pairing.pairs === "string" && selected.length < weights.length)
    pairing = pairWithWeights(groups, selected);
  const { pairs, ambiguous = new Set() } = pairing;
  if (typeof pairs === "string") {
    throw new InputError(
      `cannot pair the ${counted(moments.size / 2, "Adam state")} in ${printable(file)} with weights: ${pairs}.\n` +
        `${hint} Or give the optimizer model.named_parameters(), which saves the names. ` +
        "Any frozen or copied weights can be left out with --exclude.",
    );
  }
  const states = new Map<HeldTensor, AdamState>();
  for (const [{ state }, weight] of pairs) if (state && !ambiguous.has(weight)) states.set(weight, state);
  const message =
    "the optimizer does not name its parameters, so its state was paired with the weights by their shapes, " +
    "the weight-decay groups, and the order in which such layers are usually defined." +
    (ambiguous.size > 0 ? ` Left out: ${ambiguous.size} norms and biases that could pair either way.` : "");
  const warnings = pairing.ambiguous ? [{ file, code: "paired-by-usual-order", message }] : [];
  return { states, ambiguous, beside: besidePath ? withState.entries : [], warnings };
}

export function unreadWarnings(skipped: Skipped[]): Warning[] {
  const unread = skipped.filter(({ code }) => code === "unread");
  return warningOn(unread, "unread", `some data could not be read, and is left out: ${listedWithReasons(unread)}.`);
}
