/** The encodings of packed weights. Few inputs have one, so they load with the reader that finds it. */

import { addEncodings } from "../values.js";
import { BITMASK } from "./bitmask.js";
import { CODEBOOK } from "./codebook.js";
import { MARLIN } from "./marlin.js";
import { SCALED } from "./scaled.js";

/** Lets this thread read them. */
export function addPackedEncodings(): void {
  addEncodings({ scaled: SCALED, bitmask: BITMASK, codebook: CODEBOOK, marlin: MARLIN });
}
