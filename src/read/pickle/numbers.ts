/** A pickle's own numbers, outside any array: lists that nest into a tensor, and those that are about the run. */

import { isRandomState, isTrainerState } from "../../model/bookkeeping.js";
import { isNamedAsTensor } from "../../model/settings.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { product, sameShape } from "../../tensor/shape.js";
import { type Skip, skip, unread } from "../skips.js";
import { numpyScalar } from "./numpy.js";
import { Float, type Pickled, PyObject } from "./objects.js";
import type { PickleFile } from "./opener.js";

/** A history may have a few figures for each step. */
const LONGEST_ROW_OF_HISTORY = 8;
const PICKLED_FLOAT_BYTES = 9;

interface NumberList {
  shape: number[];
  hasFloats: boolean;
}

function numberOf(value: Pickled): number | Float | undefined {
  if (value instanceof PyObject) return numpyScalar(value);
  return typeof value === "number" || value instanceof Float ? value : undefined;
}

export class NumberLists {
  /** A list may be an item of others many times over, or of itself. */
  private readonly known = new Map<PyObject, NumberList | undefined>();

  constructor(private readonly label: string) {}

  /** Undefined unless the value is a number, or a list of equally shaped number lists. */
  describe(value: Pickled, depth = 0): NumberList | undefined {
    const number = numberOf(value);
    if (number !== undefined) return { shape: [], hasFloats: number instanceof Float };
    if (!(value instanceof PyObject && value.type === "list" && value.items?.length)) return undefined;
    if (this.known.has(value) || depth >= LIMITS.axes.most) return this.known.get(value);
    this.known.set(value, undefined);
    let itemShape: number[] | undefined;
    let hasFloats = false;
    for (const item of value.items) {
      const list = this.describe(item, depth + 1);
      if (!list || (itemShape && !sameShape(itemShape, list.shape))) return undefined;
      itemShape = list.shape;
      hasFloats = hasFloats || list.hasFloats;
    }
    const shape = [value.items.length, ...(itemShape ?? [])];
    checkLimit(this.label, LIMITS.axes, shape.length);
    if (hasFloats) checkLimit(this.label, LIMITS.pickleObjects, product(shape));
    this.known.set(value, { shape, hasFloats });
    return { shape, hasFloats };
  }
}

export function flatten(list: PyObject, shape: number[]): Float64Array {
  const numbers = new Float64Array(product(shape));
  let filled = 0;
  const add = (value: Pickled): void => {
    const number = numberOf(value);
    if (number !== undefined) numbers[filled++] = number instanceof Float ? number.value : number;
    else for (const item of (value as PyObject).items ?? []) add(item);
  };
  add(list);
  return numbers;
}

/** Beside real tensors, a list of floats is a loss history or a schedule, unless its name or its shape says otherwise. */
export function isTensorLike(name: string, shape: number[]): boolean {
  const isMatrix = shape.filter((size) => size > LONGEST_ROW_OF_HISTORY).length > 1;
  return isMatrix || isNamedAsTensor(name);
}

/** For items that make no array, of which `floats` are floats. */
export function skipOfNumbers(items: Pickled[], floats: number, name: string, file: PickleFile): Skip {
  const { fileName } = file.context;
  if (floats === 0 && isRandomState(name, fileName)) return skip("bookkeeping", "random state");
  if (floats === 0) return skip("not-floating", "Python integers");
  const onlyNumbers = items.every((item) => item === null || numberOf(item) !== undefined);
  const isHistory = file.storages ? !isNamedAsTensor(name) : isTrainerState(name, fileName);
  if (!onlyNumbers || isHistory) return skip("bookkeeping", "Python numbers");
  return unread("Python numbers", floats * PICKLED_FLOAT_BYTES);
}
