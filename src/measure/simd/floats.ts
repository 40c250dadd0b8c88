/** A block as float32 or float64 in the kernel's memory. */
import { decodeInto } from "../../tensor/decode.js";
import { BFLOAT16, type Dtype, fitsFloat32 } from "../../tensor/dtypes.js";
import { type Lanes, loadKernel } from "./kernel.js";

export type Floats = Float32Array | Float64Array;

/** The result may be `stored` itself, or else is valid until the next call. */
export function floatsOf(stored: Uint8Array, dtype: Dtype): Floats {
  const kernel = loadKernel();
  const count = stored.length / dtype.bytes;
  if (!fitsFloat32(dtype)) {
    const doubles = kernel.doubles.subarray(0, count);
    decodeInto(stored, dtype, doubles);
    return doubles;
  }
  let from = stored.byteOffset;
  if (stored.buffer !== kernel.buffer) {
    kernel.copied.set(stored);
    from = kernel.copied.byteOffset;
  }
  if (dtype.bytes === 4) return new Float32Array(kernel.buffer, from, count);
  if (dtype.name === BFLOAT16.name) kernel.widenBfloat16(from, count);
  else {
    kernel.tabulate(dtype);
    kernel.lookUp(from, count, dtype.bytes);
  }
  return kernel.singles.subarray(0, count);
}

export function lanesOf(floats: Floats): Lanes {
  const kernel = loadKernel();
  return floats.BYTES_PER_ELEMENT === 4 ? kernel.single : kernel.double;
}

/** The largest magnitude, which is NaN if any is. */
export function largestOf(floats: Floats): number {
  return lanesOf(floats).survey(floats.byteOffset, floats.byteLength);
}

/** Counts NaN and Inf and puts zeros in their place, so that no other pass needs to think of them. */
export function dropNonFinite(floats: Floats): { nan: number; inf: number } {
  let nan = 0;
  let inf = 0;
  for (let index = 0; index < floats.length; index++) {
    if (Number.isFinite(floats[index])) continue;
    if (Number.isNaN(floats[index])) nan++;
    else inf++;
    floats[index] = 0;
  }
  return { nan, inf };
}
