/** Tensors that a program hands to the library in memory. */

import { bytesOf, memorySource } from "../bytes/source.js";
import { InputError } from "../support/errors.js";
import { checkLimit, LIMITS } from "../support/limits.js";
import { counted, grouped, quoted, shapeText } from "../support/text.js";
import { findDtype } from "../tensor/dtypes.js";
import { isSize, product } from "../tensor/shape.js";
import type { Values } from "../tensor/values.js";
import type { ArrayInput } from "./array-input.js";

export function valuesOfArray({ name, data, shape: declared }: ArrayInput): Values {
  // The tag, unlike `instanceof`, holds across realms, and knows Float16Array where Node has it.
  const tag = /^\[object (?:Big)?(\w+?)(?:Clamped)?Array\]$/.exec(Object.prototype.toString.call(data))?.[1];
  const dtype = ArrayBuffer.isView(data) ? findDtype("name", tag?.toLowerCase() ?? "") : undefined;
  if (typeof name !== "string" || !dtype) {
    throw new InputError(
      "an input must be a path, or { name, data } where data is a typed array such as a Float32Array.",
    );
  }
  const shape = [...(declared ?? [data.length])];
  checkLimit(quoted(name), LIMITS.axes, shape.length);
  if (!shape.every(isSize) || product(shape) !== data.length) {
    throw new InputError(
      `${quoted(name)} has ${counted(data.length, "value")}, and its shape ${shapeText(shape)} needs ${grouped(product(shape))}.`,
    );
  }
  return { dtype, shape, source: memorySource(quoted(name), bytesOf(data)) };
}
