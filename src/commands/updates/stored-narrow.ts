/** Weights that were rounded before they were saved no longer show the updates that the rounding dropped. */

import { countOf, hasCodes, quantisationOf, readNumbers, type Values } from "../../tensor/values.js";

const SAMPLE = 1024;
/** Fewer distinct values may all be round by design, as those of a mask or a fresh norm are. */
const FEWEST_DISTINCT = 64;
/** The bits of a float32's fraction that are zero in every FP16 and BF16 value. */
const BELOW_16_BITS = 2 ** 13 - 1;

function wasWidened(values: Values): boolean {
  const sample = new Float64Array(Math.min(countOf(values), SAMPLE));
  readNumbers(values, 0, sample);
  const distinct = new Set(new Uint32Array(Float32Array.from(sample).buffer));
  return distinct.size >= FEWEST_DISTINCT && [...distinct].every((bits) => (bits & BELOW_16_BITS) === 0);
}

/** Such as "bfloat16". Undefined for a tensor that has all of float32's precision. */
export function narrowStorageOf(values: Values): string | undefined {
  if (values.dtype.bytes <= 2 || hasCodes(values)) return quantisationOf(values)?.quantised ?? values.dtype.name;
  return wasWidened(values) ? `16-bit values in ${values.dtype.name}` : undefined;
}
