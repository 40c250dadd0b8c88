/** A tied tensor has several names, of which another file may keep any. */

import type { FileEntry } from "./inputs.js";
import { placeKey } from "./matching.js";
import { type HeldTensor, isTensor } from "./open-tensors.js";

export type Named = HeldTensor & { original: HeldTensor };

export function underEveryName(entries: readonly FileEntry[]): Named[] {
  const tensors = new Map(entries.filter(isTensor).map((tensor) => [placeKey(tensor), tensor]));
  return entries.flatMap(({ file, name, aliasOf }) => {
    const original = tensors.get(placeKey({ file, name: aliasOf ?? name }));
    return original ? { file, name, values: original.values, original } : [];
  });
}
