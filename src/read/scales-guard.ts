/** Keeps a quantised weight from passing for plain values in a container in which it is not decoded. */

import { isInteger } from "../tensor/dtypes.js";
import { storedBytes } from "../tensor/values.js";
import { isSparseName, looksLikeCodes, prefixOf } from "./quantised-names.js";
import type { Member } from "./reader.js";
import { unread } from "./skips.js";

/**
 * For containers whose members come one at a time, so that codes cannot wait for their scales. Whichever of the two
 * comes second is unread, and so are codes whose name alone gives them away.
 */
export function scalesGuard(): (member: Member) => Member {
  const seen = new Map<string, "codes" | "scales">();
  return (member) => {
    const { name, values } = member;
    if (!values || member.skip || values.encoding) return member;
    const unreadFor = (reason: string): Member => ({ ...member, skip: unread(reason, storedBytes(values)) });
    const layer = prefixOf(name);
    const leaf = name.slice(layer.length);
    const isNarrow = values.dtype.bytes === 1 || isInteger(values.dtype);
    const isCodes = isSparseName(leaf) || (isNarrow && leaf.includes("weight") && looksLikeCodes(leaf, values));
    if (isCodes && /^(qweight|weight_packed)$/.test(leaf))
      return unreadFor("packed weight, outside safetensors and PyTorch files");
    const isScales = /^(weight_scale(_inv)?|scale_weight|weight\.absmax|SCB|(weight\.)?bitmask)$/.test(leaf);
    if (!isCodes && !isScales) return member;
    const kind = isScales ? "scales" : "codes";
    if ((seen.get(layer) ?? kind) !== kind)
      return unreadFor("codes and scales, which are put together only in safetensors and PyTorch files");
    seen.set(layer, kind);
    return member;
  };
}
