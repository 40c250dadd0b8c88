/** The data of a tensor that lies in the model's own file: as raw bytes, or in the list for its type. */

import { chunksOf, retain, type Source, slice } from "../../bytes/source.js";
import { spoolSync } from "../../bytes/spool.js";
import type { Dtype } from "../../tensor/dtypes.js";
import { TENSOR, type Tensor } from "./tensors.js";
import type { Extent, Wire } from "./wire.js";

const BATCH_BYTES = 2 ** 16;
const VARINT_BYTES = 8;

/** Narrow floats are kept as their bits among the int32s. */
function typedFieldOf({ kind, bytes }: Dtype): number {
  if (kind === "unsigned" && bytes >= 4) return TENSOR.uint64s;
  if (kind === "signed") return bytes === 8 ? TENSOR.int64s : TENSOR.int32s;
  if (bytes < 4) return TENSOR.int32s;
  return bytes === 4 ? TENSOR.floats : TENSOR.doubles;
}

/** Copies the numbers of every field of one number, side by side. Varints become `width` bytes each. */
function gatherField(wire: Wire, message: Extent, number: number, width: number | "fixed"): Source {
  const batchBytes = Math.min(VARINT_BYTES * (message.end - message.start), BATCH_BYTES);
  const batch = Buffer.allocUnsafe(batchBytes + VARINT_BYTES);
  let filled = 0;
  return spoolSync(wire.source.label, (spool) => {
    const flush = (): void => {
      spool.append(batch.subarray(0, filled));
      filled = 0;
    };
    const addVarint = (bytes: number): void => {
      batch.writeInt32LE(wire.low, filled);
      batch.writeInt32LE(wire.high, filled + 4);
      filled += bytes;
      if (filled >= batchBytes) flush();
    };
    const addFixed = ({ start, end }: Extent): void => {
      const bytes = end - start;
      if (filled + bytes > batchBytes) flush();
      if (bytes <= batchBytes) filled += wire.bytes(bytes).copy(batch, filled);
      else for (const chunk of chunksOf(slice(wire.source, start, bytes))) spool.append(chunk);
    };
    for (const field of wire.fieldsNumbered(message, number)) {
      if (width === "fixed") addFixed(field);
      else wire.eachVarint(field, () => addVarint(width));
    }
    flush();
  });
}

function onlyField(wire: Wire, message: Extent, number: number): Extent | undefined {
  const [first, second] = wire.fieldsNumbered(message, number);
  return second ? undefined : first;
}

/** Little-endian. The caller releases the source. */
export function inlineData(wire: Wire, { raw, message, floatsField }: Tensor, dtype: Dtype): Source {
  const number = floatsField ?? typedFieldOf(dtype);
  const isFixed = floatsField !== undefined || number === TENSOR.floats || number === TENSOR.doubles;
  const inPlace = raw ?? (isFixed ? onlyField(wire, message, number) : undefined);
  if (!inPlace) return gatherField(wire, message, number, isFixed ? "fixed" : dtype.bytes);
  retain(wire.source);
  return slice(wire.source, inPlace.start, inPlace.end - inPlace.start);
}
