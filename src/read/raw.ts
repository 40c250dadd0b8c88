/** A raw dump: nothing but values, described by `--dtype`, `--shape` and `--offset`. */

import { type Source, slice } from "../bytes/source.js";
import { InputError } from "../support/errors.js";
import { checkLimit, LIMITS } from "../support/limits.js";
import { counted, grouped, shapeText } from "../support/text.js";
import { denseBytes } from "../tensor/dense.js";
import { type Dtype, elementBytes } from "../tensor/dtypes.js";
import { trailingBytes } from "./other-data.js";
import type { Entry, ReadContext } from "./reader.js";

export const RAW_EXTENSIONS = [".raw", ".bin", ".dat"];

export function rawEntries(source: Source, dtype: Dtype, context: ReadContext): Entry[] {
  const { label, size } = source;
  const { offset = 0 } = context;
  if (offset > size)
    throw new InputError(`--offset ${offset} is past the end of ${label}, which has ${counted(size, "byte")}.`);
  const present = size - offset;
  const has = `${label} has ${counted(present, "byte")}${offset > 0 ? " after the offset" : ""}`;
  if (!context.shape && present % elementBytes(dtype) !== 0) {
    throw new InputError(
      `${has}, which is not a whole number of ${dtype.name} values of ${elementBytes(dtype)} bytes.\n` +
        "Check --dtype, or pass --offset to step over a header.",
    );
  }
  const shape = context.shape ?? [present / elementBytes(dtype)];
  checkLimit("--shape", LIMITS.axes, shape.length);
  const needed = denseBytes({ dtype, shape });
  if (needed > present) {
    throw new InputError(
      `${has}, and shape ${shapeText(shape)} of ${dtype.name} needs ${grouped(needed)}.\nCheck --dtype and --shape.`,
    );
  }
  return [
    { name: "", values: { dtype, shape, source: slice(source, offset, needed) } },
    ...trailingBytes(slice(source, offset + needed), "", `shape ${shapeText(shape)}`, context),
  ];
}
