/** A kernel's memory holds whatever its last block left. With NaN there, a pass that reads too far spoils its result. */
import { loadPairKernel } from "../../src/measure/paired/kernel.js";
import { loadKernel, READ_BYTES } from "../../src/measure/simd/kernel.js";

export function spoilKernels() {
  const { buffer, results, sums, stored, ahead } = loadKernel();
  new Uint8Array(buffer).fill(0xff, results.byteOffset, sums.byteOffset);
  for (const bytes of [stored, ahead]) bytes.fill(0xff);
  for (const slot of loadPairKernel().slots) {
    slot.block.fill(NaN);
    slot.stored.fill(0xff, 0, READ_BYTES);
  }
}
