/** Finds each of the reference's tensors in the other input. */

import { underEveryName } from "../../inputs/aliases.js";
import type { Filter } from "../../inputs/filter.js";
import { type FileEntry, type Skipped, skippedAmong } from "../../inputs/inputs.js";
import { matchTensors } from "../../inputs/matching.js";
import { type HeldTensor, isTensor } from "../../inputs/open-tensors.js";
import { decodedNameOf } from "../../model/quantised.js";
import { unreadAmong } from "../../report/coverage.js";

export interface TensorPair {
  reference: HeldTensor;
  other: HeldTensor;
}

export interface Twins {
  pairs: TensorPair[];
  onlyInReference: HeldTensor[];
  onlyInOther: HeldTensor[];
}

/** A packed weight that cannot be decoded keeps the name of its codes. */
function asWeight(skip: Skipped): Skipped {
  return { ...skip, name: decodedNameOf(skip.name) };
}

/** Without those that the other input has, and that could not be read there: they count as unread. */
function absentFrom(entries: FileEntry[], tensors: HeldTensor[]): HeldTensor[] {
  const unread = matchTensors(tensors, unreadAmong(skippedAmong(entries)).map(asWeight));
  return tensors.filter((tensor) => !unread.has(tensor));
}

/**
 * The filter goes by the reference's names, which may have a wrapper's prefix that the other's lack.
 * `picked` says that the user named a tensor in each input, and so means them to pair.
 */
export function findTwins(
  referenceEntries: FileEntry[],
  otherEntries: FileEntry[],
  filter: Filter,
  picked: boolean,
): Twins {
  const references = underEveryName(referenceEntries);
  const others = underEveryName(otherEntries);
  const isOnePair = picked && references.length === 1 && others.length === 1;
  const matches = isOnePair ? new Map([[references[0], others[0]]]) : matchTensors(references, others);
  const paired = new Set([...matches].flat().map(({ original }) => original));
  const unpaired = (entries: FileEntry[]): HeldTensor[] =>
    entries.filter(isTensor).filter((tensor) => !paired.has(tensor) && filter.selects(tensor.name));
  const pairs = references.flatMap((reference) => {
    const other = matches.get(reference);
    return other && filter.selects(reference.name) ? { reference, other } : [];
  });
  return {
    pairs,
    onlyInReference: absentFrom(otherEntries, unpaired(referenceEntries)),
    onlyInOther: absentFrom(referenceEntries, unpaired(otherEntries)),
  };
}

/** Each once, though it be unread in both inputs. */
export function unreadInEither(reference: Skipped[], other: Skipped[]): Skipped[] {
  const [inReference, inOther] = [reference, other].map(unreadAmong);
  const repeated = new Set(matchTensors(inReference, inOther).values());
  return [...inReference, ...inOther.filter((skip) => !repeated.has(skip))];
}
