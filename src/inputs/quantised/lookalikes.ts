/** Schemes that store a weight under the names of one that we decode, and mean other values by them. */

import { readUpTo, type Source } from "../../bytes/source.js";
import { altersWeight } from "../../model/quantised.js";
import { isRecord } from "../../support/collections.js";
import type { Part } from "../../tensor/packed/parts.js";
import { type Candidate, quantisedWith } from "./candidate.js";

const SAMPLED_BYTES = 2 ** 12;
/** One INT8 code in 16 ends in the bits 1000, so this many without one happen once in ten million. */
const TELLING_CODES = 256;

/** ChatGLM's INT4. Without its config the bytes tell: its codes run from −7 to 7, so no nibble is 1000. */
export function holdsTwoCodesPerByte(codes: Source, { config }: Candidate): boolean {
  if (config.quantization_bit) return config.quantization_bit !== 8;
  const sample = Int8Array.from(readUpTo(codes, 0, SAMPLED_BYTES));
  const wide = sample.filter((code) => code < -8 || code > 7);
  // Ternary weights in INT8 have no such nibble either, and few distinct codes.
  const isVaried = new Set(wide).size > 32;
  return isVaried && wide.length >= TELLING_CODES && !wide.some((code) => (code & 15) === 8);
}

/** Throws if the weight is more than its `parts` say: offset, scaled by column, or rotated. */
export function refuseUnapplied({ layer, leaf, config }: Candidate, parts: Part[]): void {
  const { transform_config: transforms } = config;
  if (isRecord(transforms) && isRecord(transforms.config_groups) && Object.keys(transforms.config_groups).length > 0)
    throw quantisedWith("a transform_config, which rotates the weights");
  const used = new Set(parts.map(({ name }) => name));
  for (const [other, { name }] of layer.tensors) {
    if (!used.has(name) && altersWeight(other, leaf)) throw quantisedWith(`a ${other}, which is not applied`);
  }
}
