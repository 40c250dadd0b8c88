/** Finds each of the reference's tensors in the other input. */

import type { Filter } from "../../inputs/filter.js";
import { type FileEntry, type Inputs, type Skipped, skippedAmong } from "../../inputs/inputs.js";
import { matchTensors } from "../../inputs/matching.js";
import { type HeldTensor, isTensor, underEveryName } from "../../inputs/open-tensors.js";
import { isMasterWeight, isSurelyState } from "../../model/optimizer.js";
import { decodedNameOf } from "../../model/quantised.js";
import { unreadAmong } from "../../report/coverage.js";
import { InputError } from "../../support/errors.js";
import { listedNames, printable } from "../../support/text.js";
import { countOf } from "../../tensor/values.js";

export interface TensorPair {
  reference: HeldTensor;
  other: HeldTensor;
}

interface Side {
  path: string;
  inputs: Inputs;
  entries: FileEntry[];
}

interface Twins {
  pairs: TensorPair[];
  onlyInReference: HeldTensor[];
  onlyInOther: HeldTensor[];
  /** The reference's, where the other has none at all: a conversion leaves it behind. */
  optimizerState: HeldTensor[];
}

function nothingToCompare(twins: Twins, reference: Side, other: Side): Error {
  const lacking = [...twins.onlyInReference, ...twins.optimizerState];
  const empty = [reference, other].find(({ entries }) => !entries.some(isTensor));
  if (empty) return empty.inputs.nothingToScan(skippedAmong(empty.entries));
  if (lacking.length === 0) return new InputError("nothing to compare: the selection leaves no values.");
  return new InputError(
    `the inputs have no tensor in common: ${printable(reference.path)} has ${listedNames(lacking)}, ` +
      `and ${printable(other.path)} has ${listedNames(twins.onlyInOther) || "none that is selected"}.\n` +
      "Tensors pair by name, and GGUF's names are not translated. A name must be in only one file of each input. FILE::NAME picks one from each.",
  );
}

/** The filter goes by the reference's names, which may have a wrapper's prefix that the other's lack. */
export function findTwins(first: Side, second: Side, filter: Filter): Twins {
  const [references, others] = [first, second].map(({ entries }) => underEveryName(entries));
  // Tensors that the user picked by name are meant to pair.
  const isOnePair =
    [first, second].some(({ path }) => path.includes("::")) && references.length === 1 && others.length === 1;
  const matches = isOnePair ? new Map([[references[0], others[0]]]) : matchTensors(references, others);
  const pairs = references.flatMap((reference) => {
    const other = matches.get(reference);
    return other && filter.selects(reference.name) ? { reference, other } : [];
  });
  const paired = new Set([...matches].flat().map(({ original }) => original));
  const onlyIn = (side: Side, opposite: Side): HeldTensor[] => {
    const unpaired = side.entries
      .filter(isTensor)
      .filter((tensor) => !paired.has(tensor) && filter.selects(tensor.name));
    // What could not be read opposite counts as unread. A packed weight then keeps the name of its codes.
    const unread = unreadAmong(skippedAmong(opposite.entries)).map((skip) => ({
      ...skip,
      name: decodedNameOf(skip.name),
    }));
    const unreadOpposite = matchTensors(unpaired, unread);
    return unpaired.filter((tensor) => !unreadOpposite.has(tensor));
  };
  const keepsState = others.some(({ name }) => isSurelyState(name));
  const isLeftBehind = ({ name }: HeldTensor): boolean => !keepsState && isSurelyState(name) && !isMasterWeight(name);
  const lacking = onlyIn(first, second);
  const twins = {
    pairs,
    onlyInReference: lacking.filter((tensor) => !isLeftBehind(tensor)),
    onlyInOther: onlyIn(second, first),
    optimizerState: lacking.filter(isLeftBehind),
  };
  if (pairs.every(({ reference }) => countOf(reference.values) === 0)) throw nothingToCompare(twins, first, second);
  return twins;
}

/** Each once, though it be unread in both inputs. */
export function unreadInEither(reference: Skipped[], other: Skipped[]): Skipped[] {
  const [inReference, inOther] = [reference, other].map(unreadAmong);
  const repeated = new Set(matchTensors(inReference, inOther).values());
  return [...inReference, ...inOther.filter((skip) => !repeated.has(skip))];
}
