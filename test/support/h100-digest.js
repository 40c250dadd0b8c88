import { readFileSync } from "node:fs";

const recording = JSON.parse(readFileSync(new URL("../../fixtures/hardware/h100-casts.json", import.meta.url), "utf8"));

export const RECORDED_CASTS = recording.casts.map(({ format, rounding, saturate, instruction, digests }) => ({
  cast: `${format}:${rounding}${saturate ? ":saturate" : ""}`,
  instruction,
  digests,
}));

const single = new Float32Array(1);
const bits = new Int32Array(single.buffer);

/** The digest that record_casts.cu takes of the 2^23 float32 patterns whose top nine bits are `block`. */
export function digestOf(round, block) {
  let digest = 0;
  // The blocks of the top exponent hold Inf and then only NaNs, which were skipped.
  const length = (block & 0xff) === 0xff ? 1 : 2 ** 23;
  for (let fraction = 0; fraction < length; fraction++) {
    const input = (block << 23) | fraction;
    bits[0] = input;
    single[0] = round(single[0]);
    let mixed = Math.imul(input, 0x9e3779b1) ^ bits[0];
    mixed = Math.imul(mixed ^ (mixed >>> 16), 0x85ebca6b);
    digest = (digest + (mixed ^ (mixed >>> 13))) | 0;
  }
  return digest >>> 0;
}
