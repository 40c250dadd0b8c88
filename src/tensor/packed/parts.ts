/** What is common to the weights that a checkpoint stores as several tensors. */

import type { Source } from "../../bytes/source.js";
import { sumOf } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { quoted } from "../../support/text.js";
import type { Dense } from "../dense.js";
import type { Dtype } from "../dtypes.js";
import { ENCODINGS, type Encoding } from "../encoding.js";

export interface Part {
  name: string;
  values: Dense;
}

export interface Packed {
  encoding: string;
  dtype: Dtype;
  shape: number[];
  scheme: string;
  /** All that it is stored as, with the codes first. */
  parts: Part[];
}

/** Some rows and columns of the last two axes. */
export interface Tile {
  rows: number;
  columns: number;
}

/** How many values are decoded at a time. This bounds the decoders' buffers. */
export const PIECE_LENGTH = 2 ** 16;

/** Gives the name back for values to be made with, so that a decoder is loaded just when an input needs it. */
export function definePacked<Stored extends Packed>(
  name: Stored["encoding"],
  decoder: Omit<Encoding<Stored>, "sources" | "storedBytes">,
): Stored["encoding"] {
  const sources = ({ parts }: Stored): Source[] => parts.map(({ values }) => values.source);
  ENCODINGS[name] = { ...decoder, sources, storedBytes: (values) => sumOf(sources(values), ({ size }) => size) };
  return name;
}

export function singlesOf({ buffer, byteOffset, length }: Uint8Array): Float32Array {
  return new Float32Array(buffer, byteOffset, length / 4);
}

/** `fault` follows the part's name. */
export function damagedPart({ name, values }: Part, fault: string): InputError {
  return new InputError(`${values.source.label} is damaged: ${quoted(name)} ${fault}.`);
}
