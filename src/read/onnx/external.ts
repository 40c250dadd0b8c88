/** The files beside an ONNX model that hold its tensors' data. */

import { checkReaches, retain, type Source, slice } from "../../bytes/source.js";
import { groupBy, sumOf } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { counted, quoted } from "../../support/text.js";
import { isPadding } from "../other-data.js";
import type { Entry, ReadContext } from "../reader.js";
import { skip } from "../skips.js";
import type { External } from "./tensors.js";

/** The caller releases the source. */
export function externalData(model: Source, name: string, external: External, context: ReadContext): Source {
  const { location, offset, length = 0 } = external;
  const file = context.openSibling(location);
  if (!file) {
    throw new InputError(
      `the file ${quoted(location)}, where ${model.label} keeps ${quoted(name)}, is missing.\n` +
        "A model's external data must lie beside it, and the model be given by its path.",
    );
  }
  checkReaches(file, offset + length, quoted(name));
  retain(file);
  return slice(file, offset, length);
}

/** Tensors may share their bytes, and writers align them with zeros. */
function unusedBytes(file: Source, uses: External[]): number {
  const gaps: Source[] = [];
  let position = 0;
  for (const { offset, length = Infinity } of uses.toSorted((left, right) => left.offset - right.offset)) {
    const start = Math.min(offset, file.size);
    if (start > position) gaps.push(slice(file, position, start - position));
    position = Math.max(position, Math.min(offset + length, file.size));
  }
  return sumOf([...gaps, slice(file, position)], (gap) => (isPadding(gap) ? 0 : gap.size));
}

/**
 * What no tensor takes is listed, but is not `unread`, as it is no part of the model. Sound models have it: `onnx.save`
 * adds to a file that is there already, and several models can share one.
 */
export function* unusedExternalData(externals: External[], context: ReadContext): Generator<Entry> {
  for (const [name, uses] of groupBy(externals, ({ location }) => location)) {
    const file = context.openSibling(name);
    const bytes = file ? unusedBytes(file, uses) : 0;
    if (bytes === 0) continue;
    const has = `${quoted(name)} has ${counted(bytes, "byte")}`;
    context.warn(
      "unused-bytes",
      `${has} that this model does not use, perhaps of an earlier save. They were not read.`,
    );
    yield { name, skip: skip("other-file", "external data that the model does not use") };
  }
}
