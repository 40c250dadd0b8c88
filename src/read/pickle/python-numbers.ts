/** Whether a pickle's own numbers, outside any array, are data or are about the run. */

import { isRandomState, isTrainerState } from "../../model/bookkeeping.js";
import { isNamedAsTensor } from "../../model/settings.js";
import { type Skip, skip, unread } from "../skips.js";
import { numberOf } from "./number-lists.js";
import type { Pickled } from "./objects.js";

/** A history may have a few figures for each step. */
const LONGEST_ROW_OF_HISTORY = 8;
const PICKLED_FLOAT_BYTES = 9;

/** Beside real tensors, a list of floats is a loss history or a schedule, unless its name or its shape says otherwise. */
export function isTensorLike(name: string, shape: number[]): boolean {
  const isMatrix = shape.filter((size) => size > LONGEST_ROW_OF_HISTORY).length > 1;
  return isMatrix || isNamedAsTensor(name);
}

/** For items that make no array, of which `floats` are floats. */
export function skipOfNumbers(
  items: Pickled[],
  floats: number,
  name: string,
  isCheckpoint: boolean,
  fileName: string,
): Skip {
  if (floats === 0 && isRandomState(name, fileName)) return skip("bookkeeping", "random state");
  if (floats === 0) return skip("not-floating", "Python integers");
  const onlyNumbers = items.every((item) => item === null || numberOf(item) !== undefined);
  const isHistory = isCheckpoint ? !isNamedAsTensor(name) : isTrainerState(name, fileName);
  if (!onlyNumbers || isHistory) return skip("bookkeeping", "Python numbers");
  return unread("Python numbers", floats * PICKLED_FLOAT_BYTES);
}
