/** Quantised weights that a file keeps as plain tensors: codes in one, and scales in another beside it. */

import { mayBePart, partByItself, prefixOf } from "../../model/quantised.js";
import type { Entry, ReadContext } from "../../read/reader.js";
import { unread } from "../../read/skips.js";
import { storedBytes } from "../../tensor/values.js";

/** Only a file with such a tensor needs its config, its other shards and the code of the schemes. */
export const join: ReadContext["join"] = async (listing, context) => {
  if (context.asStored || !listing.tensors.some(mayBePart)) return new Map();
  return (await import("./weights.js")).joinWeights(listing, context);
};

/**
 * Where entries come one at a time, codes cannot wait for their scales, and must not pass for plain values. Whichever
 * of the two comes second is unread, and so are codes whose name alone gives them away.
 */
export function scalesGuard(): (entry: Entry) => Entry {
  const seen = new Map<string, "codes" | "scales">();
  return (entry) => {
    const { name, values } = entry;
    if (!values || entry.skip || values.encoding) return entry;
    const kind = partByItself({ name, dtype: values.dtype, shape: values.shape });
    if (!kind) return entry;
    const unreadFor = (reason: string): Entry => ({ ...entry, skip: unread(reason, storedBytes(values)) });
    if (kind === "packed") return unreadFor("packed weight, outside safetensors and PyTorch files");
    const layer = prefixOf(name);
    if ((seen.get(layer) ?? kind) !== kind)
      return unreadFor("codes and scales, which are put together only in safetensors and PyTorch files");
    seen.set(layer, kind);
    return entry;
  };
}
