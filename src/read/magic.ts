/** The starts of the containers that are also found inside other files. */

import { readUpTo, type Source, startsWith } from "../bytes/source.js";

/** Enough to tell every kind of file, and text from numbers. */
export const HEAD_BYTES = 512;
export const NPY_MAGIC = "\x93NUMPY";
/** Bytes of the user's own may come before the magic. */
export const HDF5 = { magic: "\x89HDF\r\n\x1a\n", smallestUserBlock: 512 };
/** A zip's kind is told by the name of an entry. Any other is an NPZ. */
export const TORCH_PICKLE = /^([^/]*\/)?data\.pkl$/;
export const KERAS_WEIGHTS = /^model(_\d+)?\.weights\.(h5|npz)$/;

export function headOf(source: Source, position = 0): Buffer {
  return readUpTo(source, position, HEAD_BYTES);
}

export function isNpy(head: Buffer): boolean {
  return startsWith(head, NPY_MAGIC);
}

export function isZip(head: Buffer): boolean {
  return startsWith(head, "PK\x03\x04") || startsWith(head, "PK\x05\x06");
}

/** Protocols 2 to 5, or a legacy checkpoint in protocol 1. */
export function isPickle(head: Buffer): boolean {
  return (head[0] === 0x80 && head[1] >= 2 && head[1] <= 5) || startsWith(head, "L1195");
}

/** There is no magic: a length, far below 2^40, and then a JSON object. */
export function isSafetensors(head: Buffer): boolean {
  return head.length > 8 && head.readUIntLE(5, 3) === 0 && /^\{\s*["}]/.test(head.toString("latin1", 8, 40));
}
