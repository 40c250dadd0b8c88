/** Quantised weights that a file keeps as plain tensors: codes in one, and scales in another beside it. */

import { isScaleName, isSparseName, type Listed, leafOf, looksLikeCodes } from "../../model/quantised.js";
import type { ReadContext } from "../../read/reader.js";

function mayBePart(tensor: Listed): boolean {
  const leaf = leafOf(tensor.name);
  return isScaleName(leaf) || isSparseName(leaf) || looksLikeCodes(tensor);
}

/** Only a file with such a tensor needs its config, its other shards and the code of the schemes. */
export const join: ReadContext["join"] = async (listing, context) => {
  if (context.asStored || !listing.tensors.some(mayBePart)) return new Map();
  return (await import("./weights.js")).joinWeights(listing, context);
};
