/** Keeps a quantised weight from passing for plain values in a container in which it is not decoded. */

import { partByItself, prefixOf } from "../../model/quantised.js";
import type { Entry } from "../../read/reader.js";
import { unread } from "../../read/skips.js";
import { storedBytes } from "../../tensor/values.js";

/**
 * For containers whose entries come one at a time, so that codes cannot wait for their scales. Whichever of the two
 * comes second is unread, and so are codes whose name alone gives them away.
 */
export function scalesGuard(): (entry: Entry) => Entry {
  const seen = new Map<string, "codes" | "scales">();
  return (entry) => {
    const { name, values } = entry;
    if (!values || entry.skip || values.encoding) return entry;
    const unreadFor = (reason: string): Entry => ({ ...entry, skip: unread(reason, storedBytes(values)) });
    const kind = partByItself({ name, dtype: values.dtype, shape: values.shape });
    if (!kind) return entry;
    if (kind === "packed") return unreadFor("packed weight, outside safetensors and PyTorch files");
    const layer = prefixOf(name);
    if ((seen.get(layer) ?? kind) !== kind)
      return unreadFor("codes and scales, which are put together only in safetensors and PyTorch files");
    seen.set(layer, kind);
    return entry;
  };
}
