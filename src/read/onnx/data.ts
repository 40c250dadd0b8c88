/** Where an ONNX tensor's data lies: as raw bytes, in the list for its type, or in a file beside the model. */

import { checkReaches, type Source, slice } from "../../bytes/source.js";
import type { Spool } from "../../bytes/spool.js";
import { groupBy, sumOf } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { counted, quoted } from "../../support/text.js";
import type { Dtype } from "../../tensor/dtypes.js";
import { isPadding } from "../other-data.js";
import type { Entry, ReadContext } from "../reader.js";
import { skip } from "../skips.js";
import { type External, LISTS, type Tensor } from "./tensors.js";
import type { Extent, Wire } from "./wire.js";

const BATCH_BYTES = 2 ** 16;
/** With room for the whole of a last varint. */
const batch = Buffer.alloc(BATCH_BYTES + 8);

/** Narrow floats are kept as their bits among the int32s. */
function typedFieldOf({ kind, bytes }: Dtype): number {
  if (kind === "unsigned" && bytes >= 4) return LISTS.uint64s;
  if (kind === "signed") return bytes === 8 ? LISTS.int64s : LISTS.int32s;
  if (bytes < 4) return LISTS.int32s;
  return bytes === 4 ? LISTS.floats : LISTS.doubles;
}

/** Copies the numbers of the fields side by side. Varints become `width` bytes each. */
function gather(wire: Wire, fields: Iterable<Extent>, width: number | "fixed", spool: Spool): Source {
  let filled = 0;
  const added = (bytes: number): void => {
    filled += bytes;
    if (filled < BATCH_BYTES) return;
    spool.append(batch.subarray(0, filled));
    filled = 0;
  };
  for (const field of fields) {
    if (width === "fixed") {
      while (wire.position < field.end)
        added(wire.bytes(Math.min(field.end - wire.position, BATCH_BYTES - filled)).copy(batch, filled));
    } else {
      wire.eachVarint(field, () => {
        batch.writeInt32LE(wire.low, filled);
        batch.writeInt32LE(wire.high, filled + 4);
        added(width);
      });
    }
  }
  spool.append(batch.subarray(0, filled));
  return spool.source();
}

function externalData(model: Source, name: string, external: External, context: ReadContext): Source {
  const { location, offset, length = 0 } = external;
  const file = context.openSibling(location);
  if (!file) {
    throw new InputError(
      `the file ${quoted(location)}, where ${model.label} keeps ${quoted(name)}, is missing.\n` +
        "A model's external data must lie beside it, and the model be given by its path.",
    );
  }
  checkReaches(file, offset + length, quoted(name));
  return slice(file, offset, length);
}

/** Little-endian. */
export function dataOf(wire: Wire, tensor: Tensor, dtype: Dtype, context: ReadContext): Source {
  const { name, external, raw, message, floatsField } = tensor;
  if (external) return externalData(wire.source, name, external, context);
  const inPlace = ({ start, end }: Extent): Source => slice(wire.source, start, end - start);
  if (raw) return inPlace(raw);
  const number = floatsField ?? typedFieldOf(dtype);
  const isFixed = floatsField !== undefined || number === LISTS.floats || number === LISTS.doubles;
  const [first, second] = wire.fieldsNumbered(message, number);
  if (isFixed && first && !second) return inPlace(first);
  const spool = context.held.scratch(wire.source.label);
  return gather(wire, wire.fieldsNumbered(message, number), isFixed ? "fixed" : dtype.bytes, spool);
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
    const has = `${quoted(name)} has ${counted(bytes, "byte")} that this model does not use`;
    context.warn("unused-bytes", `${has}, perhaps of an earlier save. They were not read.`);
    yield { name, skip: skip("other-file", "external data that the model does not use") };
  }
}
