/** A file's tensors by layer, together with those that the same layers have in the model's other shards. */

import { release, type Source } from "../../bytes/source.js";
import { groupBy } from "../../support/collections.js";
import { leafOf, prefixOf } from "../quantised-names.js";
import type { ReadContext } from "../reader.js";
import type { StoredTensor } from "./header.js";
import { indexedPlaces, SHARD_NAME } from "./model-files.js";

/** The tensors of one layer, by what follows its prefix: `weight`, `weight_scale`, `weight.absmax`. */
export interface Layer {
  /** With its closing dot. */
  prefix: string;
  tensors: Map<string, StoredTensor>;
  /** A shard that holds some of them, and is not there. */
  missingShard?: string;
}

export interface Layers {
  layers: Layer[];
  /** Set when no index says what the other shards hold, and one of them is not there. */
  hasUnknownShards: boolean;
}

/** The shards of one kind of container. */
export interface Shards {
  /** What such a model is called when it is one file. */
  usualName: string;
  /**
   * The wanted tensors, which stay open. Undefined for something else under a shard's name, such as a Git LFS pointer:
   * reading it in its turn says what.
   */
  tensorsOf(shard: Source, wants: (name: string) => boolean): Promise<StoredTensor[] | undefined>;
}

/** Without an index, a shard's own number leads to the others. */
function* numberedShards(fileName: string): Generator<string> {
  const [, stem, number, total, extension] = SHARD_NAME.exec(fileName) ?? [];
  for (let other = 1; other <= Number(total); other++) {
    if (other !== Number(number)) yield `${stem}-${String(other).padStart(number.length, "0")}-of-${total}${extension}`;
  }
}

export async function layersOf(own: StoredTensor[], shards: Shards, context: ReadContext): Promise<Layers> {
  const byPrefix = new Map<string, Layer>();
  for (const [prefix, tensors] of groupBy(own, ({ name }) => prefixOf(name)))
    byPrefix.set(prefix, { prefix, tensors: new Map(tensors.map((tensor) => [leafOf(tensor.name), tensor])) });
  const layerLacking = (name: string): Layer | undefined => {
    const layer = byPrefix.get(prefixOf(name));
    return layer?.tensors.has(leafOf(name)) ? undefined : layer;
  };

  /** False if the shard is not there. */
  const addFrom = async (shard: string): Promise<boolean> => {
    const source = context.openSibling(shard);
    if (!source) return false;
    try {
      const tensors = await shards.tensorsOf(source, (name) => layerLacking(name) !== undefined);
      for (const tensor of tensors ?? []) layerLacking(tensor.name)?.tensors.set(leafOf(tensor.name), tensor);
      return tensors !== undefined;
    } finally {
      release(source);
    }
  };

  const layers = [...byPrefix.values()];
  const places = indexedPlaces(shards.usualName, context);
  if (!places) {
    let hasUnknownShards = false;
    for (const shard of numberedShards(context.fileName)) if (!(await addFrom(shard))) hasUnknownShards = true;
    return { layers, hasUnknownShards };
  }
  const elsewhere = places.filter(({ name, shard }) => shard !== context.fileName && layerLacking(name));
  for (const shard of new Set(elsewhere.map((place) => place.shard))) await addFrom(shard);
  for (const { name, shard } of elsewhere) {
    const layer = layerLacking(name);
    if (layer) layer.missingShard = shard;
  }
  return { layers, hasUnknownShards: false };
}
