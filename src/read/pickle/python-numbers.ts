/** Whether a pickle's own numbers, outside any array, are data or are about the run. */

import { isTrainerState, skipOfRandomState } from "../bookkeeping.js";
import { type Skip, skip, unread } from "../skips.js";
import { numberOf } from "./number-lists.js";
import type { Pickled } from "./objects.js";

const TENSOR_NAME = /(^|\.)(weights?|bias(es)?|grads?|gradients?)$/;
const SETTINGS_NAME = /(^|[._])(hyper_parameters|hparams|args|config|cfg)\./;
/** A history may have a few figures for each step. */
const LONGEST_ROW_OF_HISTORY = 8;
const PICKLED_FLOAT_BYTES = 9;

/** An optimizer's settings are lone numbers, even where they are kept in a list. */
export function isSetting(name: string): boolean {
  return name.includes("param_groups.");
}

/** Beside real tensors, a list of floats is a loss history or a schedule, unless its name or its shape says otherwise. */
export function isTensorLike(name: string, shape: number[]): boolean {
  const isMatrix = shape.filter((size) => size > LONGEST_ROW_OF_HISTORY).length > 1;
  return isMatrix || (TENSOR_NAME.test(name) && !SETTINGS_NAME.test(name));
}

/** For items that make no array, of which `floats` are floats. */
export function skipOfNumbers(
  items: Pickled[],
  floats: number,
  name: string,
  isCheckpoint: boolean,
  fileName: string,
): Skip {
  if (floats === 0) return skipOfRandomState(name, fileName) ?? skip("not-floating", "Python integers");
  const onlyNumbers = items.every((item) => item === null || numberOf(item) !== undefined);
  const isHistory = isCheckpoint ? !isTensorLike(name, []) : isTrainerState(name, fileName);
  if (!onlyNumbers || isHistory) return skip("bookkeeping", "Python numbers");
  return unread("Python numbers", floats * PICKLED_FLOAT_BYTES);
}
